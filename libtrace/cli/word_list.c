#include "libtrace/cli/word_list.h"

#include <inttypes.h>
#include <stdio.h>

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
