#include "libtrace/io/columns.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/io/timestamp.h"

#define MAX_TEXT_SIZE 4096

uint64_t cell__number(const struct cell *cell)
{
	switch (cell->column->size) {
	case 0:
		return 0;
	case sizeof(uint8_t):
		return *(const uint8_t *)cell->field;
	case sizeof(uint16_t):
		return *(const uint16_t *)cell->field;
	case sizeof(uint32_t):
		return *(const uint32_t *)cell->field;
	default:
		return *(const uint64_t *)cell->field;
	}
}

void cell__print(const struct cell *cell, const char *text, FILE *out)
{
	if (!cell->is_csv || !strpbrk(text, ",\"")) {
		fprintf(out, "%*s", cell->width, text);
		return;
	}
	putc('"', out);
	for (; *text; text++)
		fprintf(out, *text == '"' ? "\"%c" : "%c", *text);
	putc('"', out);
}

static void print_unsigned(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*" PRIu64, cell->width, cell__number(cell));
}

static void print_signed(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*" PRId32, cell->width, (int32_t)cell__number(cell));
}

static void write_signed(const struct cell *cell, struct json *json)
{
	json__i64(json, cell->column->key, (int32_t)cell__number(cell));
}

static void write_flag(const struct cell *cell, struct json *json)
{
	json__bool(json, cell->column->key, cell__number(cell));
}

static void write_unsigned(const struct cell *cell, struct json *json)
{
	json__u64(json, cell->column->key, cell__number(cell));
}

/* The field need not end in a NUL. */
static char *copy_text(const struct cell *cell, char text[static MAX_TEXT_SIZE + 1])
{
	size_t length = strnlen(cell->field, MIN(cell->column->size, MAX_TEXT_SIZE));

	text[length] = '\0';
	return memcpy(text, cell->field, length);
}

static void print_text(const struct cell *cell, FILE *out)
{
	char text[MAX_TEXT_SIZE + 1];

	copy_text(cell, text);
	if (cell->column->decimals && !cell->is_csv)
		text[cell->column->decimals] = '\0';
	text__make_printable(text);
	cell__print(cell, *text ? text : "?", out);
}

static void write_text(const struct cell *cell, struct json *json)
{
	char text[MAX_TEXT_SIZE + 1];

	json__string(json, cell->column->key, copy_text(cell, text));
}

static void print_word(const struct cell *cell, FILE *out)
{
	cell__print(cell, cell->column->words[cell__number(cell)], out);
}

static void write_word(const struct cell *cell, struct json *json)
{
	json__string(json, cell->column->key, cell->column->words[cell__number(cell)]);
}

static void print_wait_status(const struct cell *cell, FILE *out)
{
	int status = (int)cell__number(cell);
	char text[48] = "0";

	if (!WIFEXITED(status))
		snprintf(text, sizeof(text), "signal %d (%s)%s", WTERMSIG(status),
			 sigabbrev_np(WTERMSIG(status)) ?: "unknown",
			 WCOREDUMP(status) ? ", core dumped" : "");
	else if (WEXITSTATUS(status))
		snprintf(text, sizeof(text), "code %d", WEXITSTATUS(status));
	cell__print(cell, text, out);
}

static void write_wait_status(const struct cell *cell, struct json *json)
{
	int status = (int)cell__number(cell);

	if (WIFEXITED(status)) {
		json__u64(json, "exit_code", WEXITSTATUS(status));
	} else {
		json__u64(json, "signal", WTERMSIG(status));
		json__bool(json, "core_dumped", WCOREDUMP(status));
	}
}

static void print_seconds(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*.*f", cell->width, cell->column->decimals,
		(double)cell__number(cell) / NSEC_PER_SEC);
}

static void print_milliseconds(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*.*f", cell->width, cell->column->decimals,
		(double)cell__number(cell) / NSEC_PER_MSEC);
}

static void print_microseconds(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*" PRIu64, cell->width, (uint64_t)(cell__number(cell) / NSEC_PER_USEC));
}

static void print_known_milliseconds(const struct cell *cell, FILE *out)
{
	if (cell__number(cell))
		print_milliseconds(cell, out);
	else
		cell__print(cell, "-", out);
}

static void write_known(const struct cell *cell, struct json *json)
{
	if (cell__number(cell))
		write_unsigned(cell, json);
	else
		json__null(json, cell->column->key);
}

/* Another CPU's event can be a little older than the first. */
static void print_elapsed(const struct cell *cell, FILE *out)
{
	static uint64_t first_ns;

	first_ns = first_ns ?: cell__number(cell);
	fprintf(out, "%*.*f", cell->width, cell->column->decimals,
		(double)(int64_t)(cell__number(cell) - first_ns) / NSEC_PER_SEC);
}

static void print_time_of_day(const struct cell *cell, FILE *out)
{
	char text[TIMESTAMP_SIZE];
	size_t length = strlen(timestamp__time_of_day(cell->wall_ns, text));

	if (cell->column->decimals) {
		snprintf(text + length, sizeof(text) - length, ".%09u",
			 (unsigned int)(cell->wall_ns % NSEC_PER_SEC));
		text[length + 1 + cell->column->decimals] = '\0';
	}
	cell__print(cell, text, out);
}

const struct cell_type cell__unsigned = { .print = print_unsigned, .write = write_unsigned };
const struct cell_type cell__signed = { .print = print_signed, .write = write_signed };
const struct cell_type cell__flag = { .write = write_flag };
const struct cell_type cell__text = { .print = print_text, .write = write_text };
const struct cell_type cell__word = { .print = print_word, .write = write_word };
const struct cell_type cell__wait_status = { .print = print_wait_status,
					     .write = write_wait_status };
const struct cell_type cell__seconds = { .print = print_seconds, .write = write_unsigned };
const struct cell_type cell__milliseconds = { .print = print_milliseconds,
					      .write = write_unsigned };
const struct cell_type cell__microseconds = { .print = print_microseconds,
					      .write = write_unsigned };
const struct cell_type cell__known_milliseconds = { .print = print_known_milliseconds,
						    .write = write_known };
const struct cell_type cell__elapsed = { .print = print_elapsed };
const struct cell_type cell__time_of_day = { .print = print_time_of_day };

static bool exists(const struct column *column)
{
	return !column->when || *column->when;
}

static struct cell cell_of(const struct column *column, const void *row, uint64_t wall_ns)
{
	return (struct cell){
		column,	 row,		row ? (const char *)row + column->offset : NULL,
		wall_ns, column->width, false
	};
}

/* This column or the first after it that is in the line of text, or NULL. */
static const struct column *next_in_line(const struct column *column)
{
	while (column->type && !(column->heading && exists(column)))
		column++;
	return column->type ? column : NULL;
}

/* With no row, the headings. */
static void print_line(const struct column *columns, const void *row, uint64_t wall_ns, bool is_csv,
		       FILE *out)
{
	for (const struct column *column = next_in_line(columns), *next; column; column = next) {
		struct cell cell = cell_of(column, row, wall_ns);

		next = next_in_line(column + 1);
		cell.width = is_csv ? 0 : next ? cell.width : MAX(cell.width, 0);
		cell.is_csv = is_csv;
		if (row)
			column->type->print(&cell, out);
		else
			cell__print(&cell, column->heading, out);
		putc(!next ? '\n' : is_csv ? ',' : ' ', out);
	}
}

void columns__prepare(const struct column *columns, const void *row)
{
	for (const struct column *column = columns; column->type; column++) {
		if (column->type->prepare && exists(column)) {
			struct cell cell = cell_of(column, row, 0);

			column->type->prepare(&cell);
		}
	}
}

void columns__print_header(const struct column *columns, FILE *out)
{
	print_line(columns, NULL, 0, false, out);
}

void columns__print(const struct column *columns, const void *row, uint64_t wall_ns, FILE *out)
{
	print_line(columns, row, wall_ns, false, out);
	for (const struct column *column = columns; column->type; column++) {
		struct cell cell = cell_of(column, row, wall_ns);

		if (column->type->print_below && exists(column))
			column->type->print_below(&cell, out);
	}
}

void columns__print_csv(const struct column *columns, const void *row, uint64_t wall_ns, FILE *out)
{
	print_line(columns, row, wall_ns, true, out);
}

void columns__write(const struct column *columns, const void *row, uint64_t wall_ns,
		    struct json *json)
{
	for (const struct column *column = columns; column->type; column++) {
		struct cell cell = cell_of(column, row, wall_ns);

		if (column->key && exists(column))
			column->type->write(&cell, json);
	}
}
