#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/parse.h"
#include "libtrace/cli/cli.h"

static char expected[256];

const char *cli__set_flag(const struct cli_option *row, const char *value)
{
	*(bool *)row->dest = true;
	return NULL;
}

const char *cli__set_choice(const struct cli_option *row, const char *value)
{
	*(int *)row->dest = (int)row->min;
	return NULL;
}

const char *cli__set_word(const struct cli_option *row, const char *value)
{
	size_t used = 0;

	for (int i = 0; row->words[i]; i++) {
		if (strcmp(value, row->words[i]) == 0) {
			*(int *)row->dest = i;
			return NULL;
		}
		if (used < sizeof(expected))
			used += snprintf(expected + used, sizeof(expected) - used, "%s%s",
					 i ? ", " : "one of ", row->words[i]);
	}
	return expected;
}

const char *cli__set_range(const struct cli_option *row, const char *value)
{
	int64_t number;
	uint64_t huge;

	/* BCC documents 2^64-1 as "no limit". */
	if (row->max == INT64_MAX && !parse__u64(value, &huge) && huge > INT64_MAX) {
		*(int64_t *)row->dest = INT64_MAX;
		return NULL;
	}
	if (!parse__i64(value, &number) && number >= row->min && number <= row->max) {
		*(int64_t *)row->dest = number;
		return NULL;
	}
	if (row->max == INT64_MAX)
		snprintf(expected, sizeof(expected), "a whole number, %" PRId64 " or more",
			 row->min);
	else
		snprintf(expected, sizeof(expected), "a whole number from %" PRId64 " to %" PRId64,
			 row->min, row->max);
	return expected;
}

const char *cli__set_string(const struct cli_option *row, const char *value)
{
	if (!*value)
		return "a value that is not empty";
	*(const char **)row->dest = value;
	return NULL;
}

const char *cli__set_duration(const struct cli_option *row, const char *value)
{
	uint64_t ns;

	if (parse__duration_ns(value, &ns) || ns < NSEC_PER_MSEC)
		return "a time of 1ms or more, such as 0.5, 30 or 5m";
	*(uint64_t *)row->dest = ns;
	return NULL;
}
