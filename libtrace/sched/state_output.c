#include "libtrace/sched/state_output.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/terminal.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/sched/state_advice.h"
#include "libtrace/session/session.h"
#include "libtrace/sys/host.h"

#define TERMINAL_ROWS 20
#define CELL_WIDTH 6
#define MAX_SERVICE_WIDTH 64
#define MIN_BAR_WIDTH 10
#define MAX_BAR_WIDTH 40

struct layout {
	size_t row_count;
	bool shown[STATE_COUNT];
	int service_width; /* with its gap; 0 without --per-service */
	int bar_width;
};

/* `columns` are the terminal's, or 0 for a plain table of every state. */
static struct layout lay_out(const struct state_window *window, unsigned int columns,
			     int used_width)
{
	size_t max_rows = window->top != STATES_TOP_DEFAULT ? (size_t)window->top
			  : columns			    ? TERMINAL_ROWS
							    : 0;
	struct layout layout = { .row_count = MIN(window->rows->count, max_rows ?: SIZE_MAX) };

	if (window->session->labels.per_service) {
		size_t longest = strlen("SERVICE");

		for (size_t i = 0; i < layout.row_count; i++)
			longest = MAX(longest, strlen(window->rows->items[i].service));
		layout.service_width = (int)MIN(longest, MAX_SERVICE_WIDTH) + 1;
		used_width += layout.service_width;
	}
	for (size_t state = 0; state < STATE_COUNT; state++) {
		/* On a terminal, columns of zeroes make way for the bar. */
		layout.shown[state] = !columns;
		for (size_t i = 0; i < layout.row_count; i++)
			layout.shown[state] |=
				state_window__percent(
					window, window->rows->items[i].states_ns[state]) >= 0.05;
		used_width += layout.shown[state] * CELL_WIDTH;
	}
	if (columns)
		layout.bar_width =
			MIN(MAX((int)columns - used_width - 3, MIN_BAR_WIDTH), MAX_BAR_WIDTH);
	return layout;
}

static void print_bar(const struct state_row *row, int width, FILE *out)
{
	double total_ns = (double)MAX(state_row__total_ns(row), 1), so_far_ns = 0;
	int drawn = 0;

	fputs(" |", out);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		so_far_ns += (double)row->states_ns[state];
		for (; drawn + 0.5 < width * so_far_ns / total_ns; drawn++)
			fputc(state_names[state].mark, out);
	}
	fputc('|', out);
}

static void print_row(const struct state_window *window, const struct layout *layout,
		      const struct state_row *row, FILE *out)
{
	char comm[COMM_SIZE];

	memcpy(comm, row->comm, sizeof(comm));
	text__make_printable(comm);
	if (row->service)
		fprintf(out, "%-*s ", layout->service_width - 1, row->service);
	if (window->grouping == STATES_BY_SERVICE)
		fprintf(out, "%4" PRIu32, row->threads);
	else if (window->grouping == STATES_BY_THREAD)
		fprintf(out, "%-7" PRIu32 " %-7" PRIu32 " %-15s", row->tgid, row->tid, comm);
	else
		fprintf(out, "%-7" PRIu32 " %-15s %4" PRIu32, row->tgid, comm, row->threads);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		double percent = state_window__percent(window, row->states_ns[state]);

		if (layout->shown[state])
			fprintf(out, " %*.*f", CELL_WIDTH - 1, percent < 999.95, percent);
	}
	if (layout->bar_width)
		print_bar(row, layout->bar_width, out);
	fputc('\n', out);
}

static void print_legend(const struct layout *layout, FILE *out)
{
	fputs("Percent of one thread's time:", out);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		if (layout->shown[state])
			fprintf(out, " %c=%s", state_names[state].mark, state_names[state].key);
	}
	fputc('\n', out);
}

static int write_text(struct output *output, const void *report)
{
	static const char *const headings[] = {
		[STATES_BY_PROCESS] = "PID     COMM             THR",
		[STATES_BY_THREAD] = "PID     TID     COMM           ",
		[STATES_BY_SERVICE] = " THR",
	};
	const struct state_window *window = report;
	const char *names = headings[window->grouping];
	unsigned int columns =
		output__is_stdout(output) && isatty(STDOUT_FILENO) ? terminal__size().columns : 0;
	struct layout layout = lay_out(window, columns, (int)strlen(names));
	FILE *out = output__stream(output);

	timestamp__begin_report(window->end_ns, window->session->schedule.timestamp, out);
	fprintf(out, "%-*s%s", layout.service_width, layout.service_width ? "SERVICE" : "", names);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		if (layout.shown[state])
			fprintf(out, "%*s", CELL_WIDTH, state_names[state].heading);
	}
	fputc('\n', out);
	for (size_t i = 0; i < layout.row_count; i++)
		print_row(window, &layout, &window->rows->items[i], out);
	if (layout.row_count < window->rows->count)
		fprintf(out, "(%zu quieter rows; --top 0 shows them)\n",
			window->rows->count - layout.row_count);
	if (layout.bar_width && layout.row_count)
		print_legend(&layout, out);
	if (!columns || !window->rows->count || !window->is_last)
		return 0;
	if (window->grouping == STATES_BY_SERVICE)
		fputs("\nAdd -P to see each service's processes, and what to run next.\n", out);
	else
		states__print_next_step(window, &window->session->targets, out);
	return 0;
}

static int write_json(struct output *output, const void *report)
{
	const struct state_window *window = report;
	struct json json = JSON_TO(output__stream(output));

	VEC_FOR_EACH(window->rows, row) {
		json__begin_line(&json, "tstates", host__name());
		json__span(&json, window->start_ns, window->end_ns);
		json__u64(&json, "window_ns", window->end_ns - window->start_ns);
		json__u64(&json, "pid", row->tgid);
		json__u64(&json, "tid", row->tid);
		json__string(&json, "comm", row->comm);
		if (row->service)
			json__string(&json, "service", row->service);
		labels__write_json(&window->session->labels.fixed, &json);
		json__u64(&json, "threads", row->threads);
		json__begin_object(&json, "states_ns");
		for (size_t state = 0; state < STATE_COUNT; state++)
			json__u64(&json, state_names[state].key, row->states_ns[state]);
		json__end_object(&json);
		json__end_line(&json);
	}
	return 0;
}

const struct writer state_writers[] = {
	{ FORMAT_TEXT, .write = write_text },
	{ FORMAT_JSON, .write = write_json },
	{},
};
