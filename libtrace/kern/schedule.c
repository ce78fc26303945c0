#include "libtrace/kern/schedule.h"

#include <stdio.h>

#include "libtrace/base/clock.h"

const char *schedule__describe(const struct schedule *schedule, char text[static 48])
{
	if (!schedule->duration_ns)
		return "... Hit Ctrl-C to end.";
	snprintf(text, 48, " for %.12g secs.", (double)schedule->duration_ns / NSEC_PER_SEC);
	return text;
}
