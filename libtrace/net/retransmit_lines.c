#include "libtrace/net/retransmit_lines.h"

#include "libtrace/net/flow.h"
#include "libtrace/net/retransmit.h"
#include "libtrace/net/socket_owners.h"

#define MAX_TRACING_FRAMES 6

static struct retransmit_style style;
static bool has_stacks;

static void print_mark(const struct cell *cell, FILE *out)
{
	const struct retransmit_event *event = cell->row;
	bool is_marked = style.marks_probes && event->kind == RETRANSMIT_PROBE;

	cell__print(cell, event->failed ? "F>" : is_marked ? "L>" : "R>", out);
}

/* Leaf first. Returns how many there are. */
static size_t name_frames(const struct retransmit_event *event,
			  const char *names[static RETRANSMIT_MAX_FRAMES])
{
	size_t count = 0;

	for (uint32_t i = 0; i < event->frame_count; i++) {
		struct frame frame;

		kernel_symbols__resolve(style.symbols, event->frames[i] - 1, &frame);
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

	for (size_t i = 0, count = name_frames(cell->row, names); i < count; i++)
		fprintf(out, "    %s\n", names[i]);
	fputc('\n', out);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	const char *names[RETRANSMIT_MAX_FRAMES];

	json__begin_array(json, cell->column->key);
	for (size_t i = 0, count = name_frames(cell->row, names); i < count; i++)
		json__string(json, NULL, names[i]);
	json__end_array(json);
}

static const struct cell_type mark_cell = { .print = print_mark };
static const struct cell_type stack_cell = { .print_below = print_stack, .write = write_stack };

#define EVENT(...) COLUMN(struct retransmit_event, __VA_ARGS__)
static const struct column columns[] = {
	COLUMN_OF_ROW("TIME", -8, NULL, cell__time_of_day),
	EVENT(owner, "PID", -7, NULL, cell__owner_pid),
	EVENT(owner.tgid, NULL, 0, "pid", cell__unsigned),
	EVENT(owner.comm, NULL, 0, "comm", cell__text),
	EVENT(flow, "IP", -2, "ip", cell__flow),
	EVENT(flow, "LADDR:LPORT", -20, NULL, cell__local_end),
	COLUMN_OF_ROW("T>", 0, NULL, mark_cell),
	EVENT(flow, "RADDR:RPORT", -20, NULL, cell__remote_end),
	EVENT(state, "STATE", -12, "state", cell__tcp_state),
	/* BCC pads this heading even where it ends the line. */
	EVENT(sequence, "SEQ       ", -10, NULL, cell__unsigned, .when = &style.sequence),
	EVENT(segments, "SEGS", 4, NULL, cell__unsigned, .when = &style.extension),
	EVENT(kind, "KIND", -7, NULL, cell__word, .words = retransmit_kind_names,
	      .when = &style.extension),
	EVENT(owner, "COMM", 0, NULL, cell__owner_comm, .when = &style.extension),
	EVENT(sequence, NULL, 0, "seq", cell__unsigned),
	EVENT(kind, NULL, 0, "kind", cell__word, .words = retransmit_kind_names),
	EVENT(segments, NULL, 0, "segments", cell__unsigned),
	EVENT(failed, NULL, 0, "failed", cell__unsigned),
	COLUMN_OF_ROW(NULL, 0, "stack", stack_cell, .when = &has_stacks),
	{},
};

const struct column *retransmit_lines__columns(struct retransmit_style wanted)
{
	style = wanted;
	has_stacks = style.symbols;
	return columns;
}
