/* The processes below some others, from /proc. */
#pragma once

#include "libtrace/target/targets.h"

/* A set of uint32_t tgids: the given ones first, then those below them, less the tool's own. */
struct table descendants__list(const struct id_list *tgids);

/* For a run that recorded nothing. Warns if -p left children out, and else gives the note. */
void descendants__explain_nothing(const struct target_options *options, const char *note);
