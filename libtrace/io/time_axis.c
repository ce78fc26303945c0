#include "libtrace/io/time_axis.h"

#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/io/markup.h"
#include "libtrace/io/timestamp.h"

#define MINUTE_S 60L
#define HOUR_S (60 * MINUTE_S)
#define DAY_S (24 * HOUR_S)
#define DATE_LENGTH 11 /* with the space after it */

#define CHARACTERS_PER_TICK 13
#define MAX_DRAWN_TICKS 11

struct tick {
	double position;
	char label[24];
};

double time_axis__position(struct time_axis axis, uint64_t wall_ns)
{
	return (double)(wall_ns - axis.start_ns) / (double)(axis.end_ns - axis.start_ns);
}

static long choose_step_s(uint64_t span_ns, size_t max_ticks)
{
	static const long steps_s[] = {
		1,
		2,
		5,
		10,
		15,
		30,
		MINUTE_S,
		2 * MINUTE_S,
		5 * MINUTE_S,
		10 * MINUTE_S,
		15 * MINUTE_S,
		30 * MINUTE_S,
		HOUR_S,
		2 * HOUR_S,
		3 * HOUR_S,
		6 * HOUR_S,
		12 * HOUR_S,
	};
	long least_s = (long)(span_ns / NSEC_PER_SEC / max_ticks) + 1;

	for (size_t i = 0; i < ARRAY_SIZE(steps_s); i++)
		if (steps_s[i] >= least_s)
			return steps_s[i];
	return (least_s + DAY_S - 1) / DAY_S * DAY_S;
}

static void label_tick(struct tick *tick, const struct tm *time, long step_s)
{
	bool midnight = !time->tm_hour && !time->tm_min && !time->tm_sec;

	if (step_s < MINUTE_S)
		strftime(tick->label, sizeof(tick->label), "%H:%M:%S", time);
	else if (step_s < DAY_S && !midnight)
		strftime(tick->label, sizeof(tick->label), "%H:%M", time);
	else
		strftime(tick->label, sizeof(tick->label), "%Y-%m-%d", time);
}

/* At round local times. Returns their number. */
static size_t find_ticks(struct time_axis axis, struct tick *ticks, size_t max_ticks)
{
	long step_s = choose_step_s(axis.end_ns - axis.start_ns, max_ticks);
	time_t at = (time_t)((axis.start_ns + NSEC_PER_SEC - 1) / NSEC_PER_SEC);
	size_t count = 0;
	struct tm time;

	/* Each mark is rounded afresh, since the zone's offset may change within the span. */
	for (; count < max_ticks; at += step_s - MIN(step_s / 2, 2 * HOUR_S)) {
		long round_s = MIN(step_s, DAY_S);

		localtime_r(&at, &time);
		at += (round_s - (at + time.tm_gmtoff) % round_s) % round_s;
		if ((uint64_t)at > axis.end_ns / NSEC_PER_SEC)
			break;
		localtime_r(&at, &time);
		label_tick(&ticks[count], &time, step_s);
		ticks[count++].position = time_axis__position(axis, (uint64_t)at * NSEC_PER_SEC);
	}
	return count;
}

void time_axis__print(struct time_axis axis, unsigned int indent, unsigned int width, FILE *out)
{
	OWNED_MEM struct tick *ticks = mem__alloc(width / CHARACTERS_PER_TICK, sizeof(*ticks));
	size_t count = find_ticks(axis, ticks, width / CHARACTERS_PER_TICK);
	int used = 0;

	for (size_t i = 0; i < count; i++) {
		int at = (int)indent + (int)lround(width * ticks[i].position);

		if (at >= used && at + strlen(ticks[i].label) <= indent + width)
			used += fprintf(out, "%*s^%s", at - used, "", ticks[i].label);
	}
	putc('\n', out);
}

void time_axis__draw(struct time_axis axis, int left, int width, int y, FILE *out)
{
	struct tick ticks[MAX_DRAWN_TICKS];
	size_t count = find_ticks(axis, ticks, ARRAY_SIZE(ticks));

	for (size_t i = 0; i < count; i++) {
		double x = round(left + width * ticks[i].position);

		fprintf(out, "<path d=\"M%g %d v4\" class=\"rule\"/>", x, y);
		svg__text(out, x, y + SVG_LINE_HEIGHT, "note mid", ticks[i].label);
	}
}

static unsigned int ms_of(uint64_t wall_ns)
{
	return (unsigned int)(wall_ns % NSEC_PER_SEC / NSEC_PER_MSEC);
}

static void format_time(uint64_t wall_ns, bool with_ms, char text[static TIMESTAMP_SIZE])
{
	size_t length = strlen(timestamp__local(wall_ns, text));

	if (with_ms)
		snprintf(text + length, TIMESTAMP_SIZE - length, ".%03u", ms_of(wall_ns));
}

static const char *zone_at(uint64_t wall_ns)
{
	time_t seconds = (time_t)(wall_ns / NSEC_PER_SEC);
	struct tm time;

	return localtime_r(&seconds, &time) ? time.tm_zone : "";
}

char *time_axis__describe_span(uint64_t start_ns, uint64_t end_ns)
{
	bool with_ms = ms_of(start_ns) || ms_of(end_ns);
	bool zone_changes = strcmp(zone_at(start_ns), zone_at(end_ns)) != 0;
	char start[TIMESTAMP_SIZE], end[TIMESTAMP_SIZE];

	format_time(start_ns, with_ms, start);
	format_time(end_ns, with_ms, end);
	return mem__printf("%s%s%s to %s %s", start, zone_changes ? " " : "",
			   zone_changes ? zone_at(start_ns) : "",
			   end + (strncmp(start, end, DATE_LENGTH) == 0 ? DATE_LENGTH : 0),
			   zone_at(end_ns));
}
