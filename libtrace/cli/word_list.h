/* The values of an option or positional that may be repeated. */
#pragma once

#include "libtrace/base/vec.h"
#include "libtrace/cli/cli.h"

struct word_list {
	VEC(const char *) words;
};

/* A row's `max`, unless it is 0, limits their number. */
cli_setter word_list__add;

/* The text itself, or a pattern as the shell has them. */
bool word__matches(const char *pattern, const char *text);
/* Whether any of the patterns matches, or there is none. */
bool word_list__allows(const struct word_list *patterns, const char *text);
