#include "libtrace/probe/cells.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/probe/plan/plan.h"
#include "libtrace/profile/stack_fields.h"

/* Where nothing says whether a value is an address, one this large is taken for one. */
#define LARGEST_PLAIN_NUMBER UINT32_MAX
#define CUT_MARK "..."
#define FLOAT_TEXT_SIZE 32

struct named_event {
	const struct probe_event *event;
	const struct probe_plan *plan;
};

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

static void print_column(const struct named_event *named, uint32_t column, FILE *out)
{
	const struct wanted_value *value = &named->plan->columns[column];
	enum value_style style = value->style;
	uint64_t number = named->event->numbers[column];

	fprintf(out, "%s%s=", column ? " " : "", value->ref.name);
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

static void print_values(const struct cell *cell, FILE *out)
{
	struct named_event named = { cell->row, cell->column->context };

	for (uint32_t column = 0; column < named.plan->config.column_count; column++)
		print_column(&named, column, out);
}

static void write_values(const struct cell *cell, struct json *json)
{
	struct named_event named = { cell->row, cell->column->context };

	json__begin_object(json, cell->column->key);
	for (uint32_t column = 0; column < named.plan->config.column_count; column++)
		write_column(&named, column, json);
	json__end_object(json);
}

static const char *name_of(const struct cell *cell)
{
	const struct probe_plan *plan = cell->column->context;

	return plan->functions.items[((const struct probe_event *)cell->row)->function];
}

static void print_name(const struct cell *cell, FILE *out)
{
	print_escaped(name_of(cell), "", out);
}

static void write_name(const struct cell *cell, struct json *json)
{
	json__string(json, cell->column->key, name_of(cell));
}

static void visit_frames(const struct cell *cell, void (*visit)(const char *name, void *out),
			 void *out)
{
	const struct task_stacks *task = cell->column->context;
	const struct stack *halves[] = { task->kernel, task->user };

	for (size_t half = 0; half < ARRAY_SIZE(halves); half++) {
		for (uint32_t i = 0; halves[half] && i < halves[half]->count; i++)
			visit(halves[half]->frames[i]->name, out);
		if (halves[half] && halves[half]->truncated)
			visit(STACK_TRUNCATED_NAME, out);
	}
	if (((const struct probe_event *)cell->row)->lacks_stack)
		visit("[lost]", out);
}

static void print_frame(const char *name, void *out)
{
	fputs("    ", out);
	print_escaped(name, "", out);
	fputc('\n', out);
}

static void print_stack(const struct cell *cell, FILE *out)
{
	visit_frames(cell, print_frame, out);
	fputc('\n', out);
}

static void write_frame(const char *name, void *json)
{
	json__string(json, NULL, name);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	json__begin_array(json, cell->column->key);
	visit_frames(cell, write_frame, json);
	json__end_array(json);
}

const struct cell_type cell__probe_name = { .print = print_name, .write = write_name };
const struct cell_type cell__probe_values = { .print = print_values, .write = write_values };
const struct cell_type cell__probe_stack = { .print_below = print_stack, .write = write_stack };
