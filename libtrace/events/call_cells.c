#include "libtrace/events/call_cells.h"

#include "libtrace/base/macros.h"
#include "libtrace/sys/syscall_names.h"

static int result_of(const struct cell *cell)
{
	return (int32_t)cell__number(cell);
}

static void print_error(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*d", cell->width, MAX(-result_of(cell), 0));
}

static void write_error(const struct cell *cell, struct json *json)
{
	if (result_of(cell) < 0)
		json__string(json, cell->column->key,
			     errno__name(-result_of(cell), (char[ERRNO_NAME_SIZE]){}));
}

static void print_value(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*d", cell->width, MAX(result_of(cell), -1));
}

static void write_value(const struct cell *cell, struct json *json)
{
	if (result_of(cell) >= 0)
		json__u64(json, cell->column->key, result_of(cell));
}

const struct cell_type cell__call_error = { .print = print_error, .write = write_error };
const struct cell_type cell__call_value = { .print = print_value, .write = write_value };
