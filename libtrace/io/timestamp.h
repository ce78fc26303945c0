/* Times as text. wall_ns counts from the Unix epoch. The writers return `text`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TIMESTAMP_SIZE 40

/* In UTC, to the microsecond: 2026-01-31T12:00:00.000000Z. */
const char *timestamp__rfc3339(uint64_t wall_ns, char text[static TIMESTAMP_SIZE]);
/* Local time: 2026-01-31 12:00:00. */
const char *timestamp__local(uint64_t wall_ns, char text[static TIMESTAMP_SIZE]);
/* Local time: 12:00:00. */
const char *timestamp__time_of_day(uint64_t wall_ns, char text[static TIMESTAMP_SIZE]);

/* Makes local time UTC, if asked, for this process. Returns the zone's name now, such as "CET". */
const char *timestamp__choose_zone(bool is_utc);

/* How BCC starts an interval's text: an empty line and, if asked for, the time of day. */
void timestamp__begin_report(uint64_t wall_ns, bool with_time, FILE *out);

/*
 * Reads RFC 3339, from 1970 to 2261. The zone may be left out for local time, and then the seconds
 * or the whole time of day too. Returns 0 or -EINVAL.
 */
int timestamp__parse(const char *text, uint64_t *ret_wall_ns);
