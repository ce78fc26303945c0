#include "libtrace/io/timestamp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/clock.h"

#define LAST_YEAR 2261 /* nanoseconds outgrow 63 bits in the next one */

const char *timestamp__rfc3339(uint64_t wall_ns, char text[static TIMESTAMP_SIZE])
{
	struct timespec time = clock__from_ns(wall_ns);
	struct tm fields;
	size_t length = strftime(text, TIMESTAMP_SIZE, "%FT%T", gmtime_r(&time.tv_sec, &fields));

	snprintf(text + length, TIMESTAMP_SIZE - length, ".%06ldZ", time.tv_nsec / 1000);
	return text;
}

static const char *format_local(uint64_t wall_ns, const char *format,
				char text[static TIMESTAMP_SIZE])
{
	time_t seconds = clock__from_ns(wall_ns).tv_sec;
	struct tm fields;

	strftime(text, TIMESTAMP_SIZE, format, localtime_r(&seconds, &fields));
	return text;
}

const char *timestamp__local(uint64_t wall_ns, char text[static TIMESTAMP_SIZE])
{
	return format_local(wall_ns, "%F %T", text);
}

const char *timestamp__time_of_day(uint64_t wall_ns, char text[static TIMESTAMP_SIZE])
{
	return format_local(wall_ns, "%T", text);
}

const char *timestamp__choose_zone(bool is_utc)
{
	time_t now = time(NULL);
	struct tm fields;

	if (is_utc)
		setenv("TZ", "UTC0", 1);
	tzset();
	return localtime_r(&now, &fields) ? fields.tm_zone : "";
}

void timestamp__begin_report(uint64_t wall_ns, bool with_time, FILE *out)
{
	char time[TIMESTAMP_SIZE];

	putc('\n', out);
	if (with_time)
		fprintf(out, "%s\n", timestamp__time_of_day(wall_ns, time));
}

static bool take_one_of(const char **cursor, const char *marks)
{
	if (!**cursor || !strchr(marks, **cursor))
		return false;
	(*cursor)++;
	return true;
}

static bool take_number(const char **cursor, int digits, int max, int *ret_value)
{
	int value = 0;

	while (digits--) {
		if (!take_one_of(cursor, "0123456789"))
			return false;
		value = value * 10 + (*cursor)[-1] - '0';
	}
	*ret_value = value;
	return value <= max;
}

static bool take_date(const char **cursor, struct tm *fields)
{
	int year, month, day;

	if (!take_number(cursor, 4, LAST_YEAR, &year) || !take_one_of(cursor, "-") ||
	    !take_number(cursor, 2, 12, &month) || !take_one_of(cursor, "-") ||
	    !take_number(cursor, 2, 31, &day))
		return false;
	*fields = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };

	/* A day that the month lacks is carried into another month. */
	timegm(fields);
	fields->tm_isdst = -1;
	return fields->tm_mon == month - 1;
}

static bool take_hour_and_minute(const char **cursor, struct tm *fields)
{
	if (!take_number(cursor, 2, 23, &fields->tm_hour))
		return false;
	take_one_of(cursor, ":"); /* date +%z leaves it out */
	return take_number(cursor, 2, 59, &fields->tm_min);
}

static bool take_time(const char **cursor, struct tm *fields, uint64_t *fraction_ns)
{
	if (!take_hour_and_minute(cursor, fields))
		return false;
	if (!take_one_of(cursor, ":"))
		return true;
	if (!take_number(cursor, 2, 60, &fields->tm_sec))
		return false;
	if (!take_one_of(cursor, "."))
		return true;

	uint64_t place_ns = NSEC_PER_SEC;

	while (take_one_of(cursor, "0123456789")) {
		place_ns /= 10;
		*fraction_ns += place_ns * (uint64_t)((*cursor)[-1] - '0');
	}
	return place_ns < NSEC_PER_SEC;
}

int timestamp__parse(const char *text, uint64_t *ret_wall_ns)
{
	struct tm fields, zone;
	uint64_t fraction_ns = 0;
	time_t seconds;

	if (!take_date(&text, &fields))
		return -EINVAL;
	if (*text && !(take_one_of(&text, "Tt ") && take_time(&text, &fields, &fraction_ns)))
		return -EINVAL;

	long sign = *text == '-' ? -1 : 1;

	if (take_one_of(&text, "Zz"))
		seconds = timegm(&fields);
	else if (!*text)
		seconds = mktime(&fields);
	else if (take_one_of(&text, "+-") && take_hour_and_minute(&text, &zone))
		seconds = timegm(&fields) - sign * (zone.tm_hour * 60 + zone.tm_min) * 60;
	else
		return -EINVAL;
	if (*text || seconds < 0)
		return -EINVAL;
	*ret_wall_ns = (uint64_t)seconds * NSEC_PER_SEC + fraction_ns;
	return 0;
}
