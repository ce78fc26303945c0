/* When a run reports, and when it ends. */
#pragma once

#include "libtrace/cli/cli.h"

struct schedule {
	uint64_t duration_ns; /* 0: until a signal or the targets' exit */
	uint64_t interval_ns; /* 0: one report, at the end */
	int64_t count;	      /* of reports; 0: no limit */
	bool timestamp;
};

#define ARG_DURATION(schedule)                                                                     \
	CLI_POSITIONAL("duration", cli__set_duration, &(schedule)->duration_ns,                    \
		       "how long to trace, such as 0.5, 30 or 5m (until Ctrl-C)")
#define ARGS_INTERVAL_COUNT(schedule)                                                              \
	CLI_POSITIONAL("interval", cli__set_duration, &(schedule)->interval_ns,                    \
		       "time between reports, such as 0.5, 30 or 5m (one, at Ctrl-C)"),            \
		CLI_POSITIONAL("count", cli__set_range, &(schedule)->count,                        \
			       "number of reports (no limit)", .max = INT64_MAX)
#define OPT_TIMESTAMP(schedule)                                                                    \
	CLI_FLAG('T', "timestamp", &(schedule)->timestamp, "print the time before each report")

/* The duration, rounded up to whole intervals. */
uint64_t schedule__length_ns(const struct schedule *schedule);

/* How BCC's banners end: " for 5 secs." or "... Hit Ctrl-C to end." */
const char *schedule__describe(const struct schedule *schedule, char text[static 48]);
