#include "libtrace/sys/timens.h"

#include <stdbool.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/owned.h"

int64_t timens__monotonic_offset_ns(void)
{
	OWNED_FILE FILE *file = fopen("/proc/self/timens_offsets", "re");
	char line[128];

	/* The first line is the monotonic clock's: its name, seconds, nanoseconds. */
	if (!file || !fgets(line, sizeof(line), file))
		return 0;

	char *field = line + strcspn(line, " ");
	int64_t seconds = strtoll(field, &field, 10);

	return seconds * (int64_t)NSEC_PER_SEC + strtoll(field, NULL, 10);
}

uint64_t timens__kernel_now_ns(void)
{
	static int64_t offset_ns;
	static bool is_known;

	if (!is_known)
		offset_ns = timens__monotonic_offset_ns();
	is_known = true;
	return clock__monotonic_ns() - (uint64_t)offset_ns;
}
