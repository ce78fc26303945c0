/* tstates: where each thread's time goes. */
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/terminal.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/sched/state_advice.h"
#include "libtrace/sched/thread_states.h"
#include "libtrace/sys/host.h"
#include "libtrace/tasks/go_hint.h"

#include "tstates.skel.h"

#define TOP_DEFAULT (-1)
#define GROUPING_DEFAULT ((enum state_grouping) - 1)
#define TERMINAL_ROWS 20
#define CELL_WIDTH 6
#define MAX_SERVICE_WIDTH 64
#define MIN_BAR_WIDTH 10
#define MAX_BAR_WIDTH 40

static const struct writer writers[3];
static struct session_options session_options = { .output.writers = writers };
static enum state_grouping grouping = GROUPING_DEFAULT;
static int64_t top = TOP_DEFAULT;

static const struct cli_option options[] = {
	ARGS_INTERVAL_COUNT(&session_options.schedule),
	CLI_HEADING("Output"),
	CLI_CHOICE('L', "tids", &grouping, STATES_BY_THREAD,
		   "a row for each thread, not each process"),
	CLI_CHOICE('P', "pids", &grouping, STATES_BY_PROCESS,
		   "a row for each process, even with --per-service"),
	OPTS_LABELS(&session_options.labels),
	CLI_RANGE(0, "top", "N", &top, 0, INT32_MAX,
		  "rows of text, or 0 for all (20 on a terminal, else all)"),
	OPT_TIMESTAMP(&session_options.schedule),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output),
	OPTS_TARGET(&session_options.targets, 't', 'c'),
	OPTS_TASK_KIND(&session_options.targets),
	OPTS_SESSION(&session_options),
	{},
};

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
	size_t max_rows = top != TOP_DEFAULT ? (size_t)top : columns ? TERMINAL_ROWS : 0;
	struct layout layout = { .row_count = MIN(window->rows->count, max_rows ?: SIZE_MAX) };

	if (session_options.labels.per_service) {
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
	if (grouping == STATES_BY_SERVICE)
		fprintf(out, "%4" PRIu32, row->threads);
	else if (grouping == STATES_BY_THREAD)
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
	const char *names = headings[grouping];
	unsigned int columns =
		output__is_stdout(output) && isatty(STDOUT_FILENO) ? terminal__size().columns : 0;
	struct layout layout = lay_out(window, columns, (int)strlen(names));
	FILE *out = output__stream(output);

	timestamp__begin_report(window->end_ns, session_options.schedule.timestamp, out);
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
	if (grouping == STATES_BY_SERVICE)
		fputs("\nAdd -P to see each service's processes, and what to run next.\n", out);
	else
		states__print_next_step(window, &session_options.targets, out);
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
		labels__write_json(&session_options.labels.fixed, &json);
		json__u64(&json, "threads", row->threads);
		json__begin_object(&json, "states_ns");
		for (size_t state = 0; state < STATE_COUNT; state++)
			json__u64(&json, state_names[state].key, row->states_ns[state]);
		json__end_object(&json);
		json__end_line(&json);
	}
	return 0;
}

static const struct writer writers[3] = {
	{ FORMAT_TEXT, .write = write_text },
	{ FORMAT_JSON, .write = write_json },
	{},
};

static int run(void)
{
	OWNED(session) *session = session__new(&session_options);
	struct tstates_bpf *skel = session ? SESSION_OPEN(session, tstates_bpf) : NULL;

	if (grouping == GROUPING_DEFAULT)
		grouping =
			session_options.labels.per_service ? STATES_BY_SERVICE : STATES_BY_PROCESS;
	if (!skel)
		return -errno;
	go_hint__new(session);
	if (!thread_states__new(session, THREAD_STATES_BPF(skel), grouping))
		return -errno;

	OWNED_MEM char *targets = targets__describe(&session_options.targets, IDS_PLAIN);
	OWNED_MEM char *banner =
		mem__printf("Tracing thread states of %s... Hit Ctrl-C to end.", targets);

	return session__run(session, banner);
}

const struct cli tstates_tool = {
	.question = "Is a thread running, runnable or waiting, and for what?",
	.summary = "Split each thread's time into states: running, runnable, or waiting for what.",
	.examples = "tstates 5 1                    # every process, over five seconds\n"
		    "tstates -L -p 185 1            # each thread of one process, each second\n"
		    "tstates -c /system.slice 5 1   # one cgroup\n"
		    "tstates --per-service 5 1      # each container or unit\n"
		    "tstates -j -- make             # a command and its children, as JSON\n",
	.options = options,
	.run = run,
};
