#include "libtrace/probe/event_format.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/profile/stack_fields.h"
#include "libtrace/sys/host.h"

/* Where nothing says whether a value is an address, one this large is taken for one. */
#define LARGEST_PLAIN_NUMBER UINT32_MAX
#define CUT_MARK "..."
#define FLOAT_TEXT_SIZE 32

static void print_escaped(const char *text, const char *also, FILE *out)
{
	while (*text) {
		uint32_t character;
		size_t length = text__decode(text, &character);

		if (!length || !text__is_printable(character))
			fprintf(out, *text == '\n' ? "\\n" : "\\x%02x", (unsigned char)*text);
		else
			fprintf(out, "%s%.*s", strchr(also, *text) ? "\\" : "", (int)length, text);
		text += length && text__is_printable(character) ? length : 1;
	}
}

static bool is_unreadable(const struct probe_event *event, uint32_t column)
{
	return event->unreadable & 1U << column;
}

static const char *text_of(const struct named_event *named, uint32_t column)
{
	uint32_t earlier = named->plan->config.text_columns & ((1U << column) - 1);

	return named->event->texts[__builtin_popcount(earlier)];
}

static bool fills_its_room(const char *text)
{
	return strlen(text) == PROBE_TEXT_SIZE - 1;
}

/* With as few digits as tell it from its neighbours. */
static const char *format_float(uint64_t bits, char text[static FLOAT_TEXT_SIZE])
{
	union {
		uint64_t bits;
		double wide;
		float narrow;
	} value = { bits };
	bool is_narrow = (bits & PROBE_NARROW_FLOAT) == PROBE_NARROW_FLOAT;
	double number = is_narrow ? value.narrow : value.wide;

	for (int digits = is_narrow ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, FLOAT_TEXT_SIZE, "%.*g", digits, number);
		if (number == (is_narrow ? strtof(text, NULL) : strtod(text, NULL)))
			break;
	}
	return isnan(number) ? "nan" : text;
}

static void write_float(const char *key, uint64_t bits, struct json *json)
{
	char room[FLOAT_TEXT_SIZE];
	const char *text = format_float(bits, room);
	double number = strtod(text, NULL);

	if (isfinite(number))
		json__double(json, key, number);
	else
		json__string(json, key, text);
}

void probe_event__print_header(const struct probe_plan *plan, FILE *out)
{
	fprintf(out, "%-15s %-7s %-7s %-16s ", "TIME", "PID", "TID", "COMM");
	if (plan->config.pairing)
		fprintf(out, "%10s ", "LAT(ms)");
	fputs(plan->config.column_count ? "PROBE ARGS\n" : "PROBE\n", out);
}

static void print_column(const struct named_event *named, uint32_t column, FILE *out)
{
	const struct wanted_value *value = &named->plan->columns[column];
	enum value_style style = value->style;
	uint64_t number = named->event->numbers[column];

	fprintf(out, " %s=", value->ref.name);
	if (is_unreadable(named->event, column)) {
		fputs(style == VALUE_TEXT && !number && !value->has_warned ? "NULL" : "?", out);
	} else if (style == VALUE_FLOAT) {
		fputs(format_float(number, (char[FLOAT_TEXT_SIZE]){}), out);
	} else if (style == VALUE_TEXT) {
		fputc('"', out);
		print_escaped(text_of(named, column), "\"\\", out);
		fputs(fills_its_room(text_of(named, column)) ? "\"" CUT_MARK : "\"", out);
	} else if (style == VALUE_HEX ||
		   (style == VALUE_UNTYPED && number > LARGEST_PLAIN_NUMBER)) {
		fprintf(out, "0x%" PRIx64, number);
	} else {
		fprintf(out, style == VALUE_SIGNED ? "%" PRId64 : "%" PRIu64, number);
	}
}

static void print_frames(const struct stack *stack, FILE *out)
{
	for (uint32_t i = 0; stack && i < stack->count; i++) {
		fputs("    ", out);
		print_escaped(stack->frames[i]->name, "", out);
		fputc('\n', out);
	}
	if (stack && stack->truncated)
		fputs("    " STACK_TRUNCATED_NAME "\n", out);
}

void probe_event__print_text(const struct named_event *named, FILE *out)
{
	const struct probe_event *event = named->event;
	const struct probe_plan *plan = named->plan;
	char time[TIMESTAMP_SIZE], comm[COMM_SIZE];

	memcpy(comm, event->comm, sizeof(comm));
	text__make_printable(comm);
	fprintf(out, "%s.%06llu %-7u %-7u %-16s ", timestamp__time_of_day(named->wall_ns, time),
		named->wall_ns % NSEC_PER_SEC / NSEC_PER_USEC, event->tgid, event->tid, comm);
	if (plan->config.pairing)
		fprintf(out, "%10.3f ", (double)event->duration_ns / NSEC_PER_MSEC);
	print_escaped(plan->functions.items[event->function], "", out);
	for (uint32_t column = 0; column < plan->config.column_count; column++)
		print_column(named, column, out);
	fputc('\n', out);
	if (!plan->options->takes_stacks)
		return;
	print_frames(named->kernel, out);
	print_frames(named->user, out);
	fputs(event->lacks_stack ? "    [lost]\n\n" : "\n", out);
}

static void write_column(const struct named_event *named, uint32_t column, struct json *json)
{
	const struct wanted_value *value = &named->plan->columns[column];
	uint64_t number = named->event->numbers[column];
	char text[PROBE_TEXT_SIZE + sizeof(CUT_MARK)];

	if (is_unreadable(named->event, column))
		return;
	if (value->style == VALUE_TEXT) {
		snprintf(text, sizeof(text), "%.*s%s", PROBE_TEXT_SIZE - 1, text_of(named, column),
			 fills_its_room(text_of(named, column)) ? CUT_MARK : "");
		json__string(json, value->ref.name, text);
	} else if (value->style == VALUE_HEX) {
		/* Most readers of JSON would round an address. */
		snprintf(text, sizeof(text), "0x%" PRIx64, number);
		json__string(json, value->ref.name, text);
	} else if (value->style == VALUE_FLOAT) {
		write_float(value->ref.name, number, json);
	} else if (value->style == VALUE_SIGNED) {
		json__i64(json, value->ref.name, (int64_t)number);
	} else {
		json__u64(json, value->ref.name, number);
	}
}

static void write_frames(const struct stack *stack, struct json *json)
{
	for (uint32_t i = 0; stack && i < stack->count; i++)
		json__string(json, NULL, stack->frames[i]->name);
	if (stack && stack->truncated)
		json__string(json, NULL, STACK_TRUNCATED_NAME);
}

static void begin_line(struct json *json, uint64_t wall_ns)
{
	json__begin_line(json, program_invocation_short_name, host__name());
	json__time(json, "time", wall_ns);
}

void probe_event__print_json(const struct named_event *named, FILE *out)
{
	const struct probe_event *event = named->event;
	const struct probe_plan *plan = named->plan;
	struct json json = JSON_TO(out);

	begin_line(&json, named->wall_ns);
	json__u64(&json, "pid", event->tgid);
	json__u64(&json, "tid", event->tid);
	json__string(&json, "comm", event->comm);
	json__u64(&json, "cpu", event->cpu);
	json__string(&json, "probe", plan->functions.items[event->function]);
	if (plan->config.pairing)
		json__u64(&json, "duration_ns", event->duration_ns);
	json__begin_object(&json, "args");
	for (uint32_t column = 0; column < plan->config.column_count; column++)
		write_column(named, column, &json);
	json__end_object(&json);
	if (plan->options->takes_stacks) {
		json__begin_array(&json, "stack");
		write_frames(named->kernel, &json);
		write_frames(named->user, &json);
		if (event->lacks_stack)
			json__string(&json, NULL, "[lost]");
		json__end_array(&json);
	}
	json__end_line(&json);
}

void probe_event__print_loss(uint64_t wall_ns, uint64_t lost, FILE *out)
{
	struct json json = JSON_TO(out);

	begin_line(&json, wall_ns);
	json__u64(&json, "lost", lost);
	json__end_line(&json);
}
