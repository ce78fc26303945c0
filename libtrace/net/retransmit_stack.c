#include "libtrace/net/retransmit_stack.h"

#include "libtrace/net/retransmit.h"
#include "libtrace/sym/kernel_symbols.h"

#define MAX_TRACING_FRAMES 6

/* Leaf first. Returns how many there are. */
static size_t name_frames(const struct cell *cell, const char *names[static RETRANSMIT_MAX_FRAMES])
{
	const struct retransmit_event *event = cell->row;
	struct kernel_symbols *const *symbols = cell->column->context;
	bool is_exact = false;
	size_t count = 0;

	for (uint32_t i = 0; i < event->frame_count; i++) {
		struct frame frame;

		kernel_symbols__resolve(*symbols, event->frames[i] - !is_exact, &frame);
		is_exact = kernel_symbol__interrupts_caller(frame.name);
		names[count++] = frame.name;
		/* Our own program comes before these, and may have no name. */
		if (i < MAX_TRACING_FRAMES && kernel_symbol__is_tracer(frame.name))
			count = 0;
	}
	return count;
}

static void print_stack(const struct cell *cell, FILE *out)
{
	const char *names[RETRANSMIT_MAX_FRAMES];

	for (size_t i = 0, count = name_frames(cell, names); i < count; i++)
		fprintf(out, "    %s\n", names[i]);
	fputc('\n', out);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	const char *names[RETRANSMIT_MAX_FRAMES];

	json__begin_array(json, cell->column->key);
	for (size_t i = 0, count = name_frames(cell, names); i < count; i++)
		json__string(json, NULL, names[i]);
	json__end_array(json);
}

const struct cell_type cell__retransmit_stack = { .print_below = print_stack,
						  .write = write_stack };
