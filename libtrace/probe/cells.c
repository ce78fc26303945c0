#include "libtrace/probe/cells.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/io/escape.h"
#include "libtrace/probe/plan/plan.h"
#include "libtrace/sys/syscall_names.h"

/* Where nothing says whether a value is an address, one this large is taken for one. */
#define LARGEST_PLAIN_NUMBER UINT32_MAX
#define CUT_MARK "..."
#define FLOAT_TEXT_SIZE 32

struct named_event {
	const struct probe_event *event;
	const struct probe_plan *plan;
};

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

/* NULL unless the column is a system call's number, for which the user gave no type. */
static const char *call_name(const struct named_event *named, uint32_t column)
{
	const struct value_ref *ref = &named->plan->columns[column].ref;

	if (strcmp(ref->name, "id") != 0 || ref->style || named->event->is_32_bit ||
	    !text__starts_with(named->plan->functions.items[named->event->function],
			       "raw_syscalls:"))
		return NULL;
	return syscall__name(named->event->numbers[column]);
}

static void print_column(const struct named_event *named, uint32_t column, FILE *out)
{
	const struct wanted_value *value = &named->plan->columns[column];
	enum value_style style = value->style;
	uint64_t number = named->event->numbers[column];

	fprintf(out, "%s%s=", column ? " " : "", value->ref.name);
	if (is_unreadable(named->event, column)) {
		fputs(style == VALUE_TEXT && !number && !value->has_warned ? "NULL" : "?", out);
	} else if (call_name(named, column)) {
		fputs(call_name(named, column), out);
	} else if (style == VALUE_FLOAT) {
		fputs(format_float(number, (char[FLOAT_TEXT_SIZE]){}), out);
	} else if (style == VALUE_TEXT) {
		fputc('"', out);
		escape__print(text_of(named, column), "\"\\", out);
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
	if (call_name(named, column))
		json__string(json, "syscall", call_name(named, column));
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
	escape__print(name_of(cell), "", out);
}

static void write_name(const struct cell *cell, struct json *json)
{
	json__string(json, cell->column->key, name_of(cell));
}

const struct cell_type cell__probe_name = { .print = print_name, .write = write_name };
const struct cell_type cell__probe_values = { .print = print_values, .write = write_values };
