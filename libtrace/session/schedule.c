#include "libtrace/session/schedule.h"

#include <stdio.h>

#include "libtrace/base/clock.h"

uint64_t schedule__length_ns(const struct schedule *schedule)
{
	uint64_t step_ns = schedule->interval_ns ?: 1;

	return (schedule->duration_ns + step_ns - 1) / step_ns * step_ns;
}

const char *schedule__describe(const struct schedule *schedule, char text[static 48])
{
	if (!schedule->duration_ns)
		return "... Hit Ctrl-C to end.";
	snprintf(text, 48, " for %.12g secs.", (double)schedule->duration_ns / NSEC_PER_SEC);
	return text;
}
