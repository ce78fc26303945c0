#include "libtrace/cli/word_list.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *word_list__add(const struct cli_option *row, const char *value)
{
	static char expected[48];
	struct word_list *list = row->dest;

	if (row->max && list->words.count == (size_t)row->max) {
		snprintf(expected, sizeof(expected), "at most %" PRId64 " values", row->max);
		return row->max == 1 ? "it only once" : expected;
	}
	VEC_PUSH(&list->words, value);
	return NULL;
}

bool word__matches(const char *pattern, const char *text)
{
	return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

bool word_list__allows(const struct word_list *patterns, const char *text)
{
	VEC_FOR_EACH(&patterns->words, pattern) {
		if (word__matches(*pattern, text))
			return true;
	}
	return !patterns->words.count;
}
