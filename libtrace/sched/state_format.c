#include "libtrace/sched/state_format.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"

#define CELL_WIDTH 6
#define MIN_BAR_WIDTH 10
#define MAX_BAR_WIDTH 40
#define BUSY_PERCENT 50
#define NOTABLE_PERCENT 10
/* Where the CPU controller is in cgroup v1, its line comes before that of v2. */
#define FIND_CPU_CGROUP "grep -Em1 '[:,]cpu[:,]|^0::' /proc/%" PRIu32 "/cgroup | cut -d: -f3-"

static const struct {
	const char *key, *heading;
	char mark;
	const char *command; /* a target and `span` follow */
	const char *span;
} states[STATE_COUNT] = {
	[STATE_USER] = { "user", "USER", 'u', "profile", "10" },
	[STATE_KERNEL] = { "kernel", "KERN", 'k', "profile", "10" },
	[STATE_RUNNABLE] = { "runnable", "RUNQ", 'R', "runqlat", "10 1" },
	[STATE_THROTTLED] = { "throttled", "THROT", 'T', NULL, NULL },
	[STATE_DISK] = { "disk", "DISK", 'D', "offcputime", "10" },
	[STATE_PAGING] = { "paging", "PAGE", 'P', "offcputime", "10" },
	[STATE_LOCK] = { "lock", "LOCK", 'L', "offwaketime", "10" },
	[STATE_IO] = { "io", "IO", 'I', "offcputime", "10" },
	[STATE_SLEEP] = { "sleep", "SLEEP", '.', NULL, NULL },
	[STATE_STOPPED] = { "stopped", "STOP", 'S', "offcputime", "1" },
	[STATE_OTHER] = { "other", "OTHER", 'o', "offcputime", "10" },
};

struct layout {
	size_t row_count;
	bool shown[STATE_COUNT];
	int bar_width;
};

static double percent_of_window(const struct state_window *window, uint64_t ns)
{
	return 100.0 * (double)ns / (double)MAX(window->end_ns - window->start_ns, 1);
}

static struct layout lay_out(const struct state_window *window, const struct state_style *style,
			     int used_width)
{
	struct layout layout = { .row_count = window->rows->count };

	if (style->max_rows)
		layout.row_count = MIN(layout.row_count, style->max_rows);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		/* On a terminal, columns of zeroes make way for the bar. */
		layout.shown[state] = !style->columns;
		for (size_t i = 0; i < layout.row_count; i++)
			layout.shown[state] |=
				percent_of_window(window,
						  window->rows->items[i].states_ns[state]) >= 0.05;
		used_width += layout.shown[state] * CELL_WIDTH;
	}
	if (style->columns)
		layout.bar_width = MIN(MAX((int)style->columns - used_width - 3, MIN_BAR_WIDTH),
				       MAX_BAR_WIDTH);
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
			fputc(states[state].mark, out);
	}
	fputc('|', out);
}

static void print_row(const struct state_window *window, const struct layout *layout,
		      const struct state_row *row, FILE *out)
{
	char comm[COMM_SIZE];

	memcpy(comm, row->comm, sizeof(comm));
	text__make_printable(comm);
	fprintf(out, "%-7" PRIu32 " ", row->tgid);
	if (window->by_thread)
		fprintf(out, "%-7" PRIu32 " %-15s", row->tid, comm);
	else
		fprintf(out, "%-15s %4" PRIu32, comm, row->threads);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		double percent = percent_of_window(window, row->states_ns[state]);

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
			fprintf(out, " %c=%s", states[state].mark, states[state].key);
	}
	fputc('\n', out);
}

void states__print_text(const struct state_window *window, const struct state_style *style,
			FILE *out)
{
	const char *names = window->by_thread ? "PID     TID     COMM           "
					      : "PID     COMM             THR";
	struct layout layout = lay_out(window, style, (int)strlen(names));

	fputs(names, out);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		if (layout.shown[state])
			fprintf(out, "%*s", CELL_WIDTH, states[state].heading);
	}
	fputc('\n', out);
	for (size_t i = 0; i < layout.row_count; i++)
		print_row(window, &layout, &window->rows->items[i], out);
	if (layout.row_count < window->rows->count)
		fprintf(out, "(%zu quieter rows; --top 0 shows them)\n",
			window->rows->count - layout.row_count);
	if (layout.bar_width && layout.row_count)
		print_legend(&layout, out);
}

void states__print_json(const struct state_window *window, FILE *out)
{
	struct json json = JSON_TO(out);

	VEC_FOR_EACH(window->rows, row) {
		json__begin_line(&json, "tstates", window->host);
		json__span(&json, window->start_ns, window->end_ns);
		json__u64(&json, "window_ns", window->end_ns - window->start_ns);
		json__u64(&json, "pid", row->tgid);
		json__u64(&json, "tid", row->tid);
		json__string(&json, "comm", row->comm);
		json__u64(&json, "threads", row->threads);
		json__begin_object(&json, "states_ns");
		for (size_t state = 0; state < STATE_COUNT; state++)
			json__u64(&json, states[state].key, row->states_ns[state]);
		json__end_object(&json);
		json__end_line(&json);
	}
}

enum counted_waits {
	NO_WAITS,
	WAITS_OF_THREADS_THAT_RAN,
	STOPS_TOO,
};

struct lead {
	const struct state_row *row;
	size_t state;
	uint64_t ns;
};

/* Among the rows that are alive, or the others. It has no row if none reaches the percentage. */
static struct lead largest_lead(const struct state_window *window, bool is_alive,
				enum counted_waits waits, double least_percent)
{
	struct lead lead = {};

	VEC_FOR_EACH(window->rows, row) {
		for (size_t state = 0; state < STATE_COUNT && row->is_alive == is_alive; state++) {
			uint64_t ns = row->states_ns[state];

			if (state == STATE_SLEEP ||
			    (waits == NO_WAITS && state__can_park_in(state)))
				continue;
			if (waits != STOPS_TOO || state != STATE_STOPPED)
				ns -= row->parked_ns[state];
			if (ns > lead.ns && percent_of_window(window, ns) >= least_percent)
				lead = (struct lead){ row, state, ns };
		}
	}
	return lead;
}

/* On a whole host, idle pools' waits would outweigh the process that fills a CPU or a disk. */
static struct lead find_lead(const struct state_window *window, bool is_alive, bool is_host)
{
	struct lead busy = largest_lead(window, is_alive, NO_WAITS, BUSY_PERCENT);

	if (is_host && busy.row)
		return busy;
	return largest_lead(window, is_alive, is_host ? WAITS_OF_THREADS_THAT_RAN : STOPS_TOO,
			    NOTABLE_PERCENT);
}

/* With no row, the command is for the whole host. */
static void print_command(const struct state_window *window, const struct target_options *targets,
			  const struct state_row *row, size_t state, FILE *out)
{
	const char *tool = states[state].command, *span = states[state].span;

	if (state == STATE_THROTTLED && (targets->command || !row))
		fputs("  usecheck --cgroup PATH\n", out);
	else if (targets->command)
		fprintf(out, "  %s -- COMMAND\n", tool);
	else if (!row)
		fprintf(out, "  %s %s\n", tool, span);
	else if (state == STATE_THROTTLED)
		fprintf(out, "  usecheck --cgroup \"$(" FIND_CPU_CGROUP ")\"\n", row->tid);
	else
		fprintf(out, "  %s %s %" PRIu32 " %s\n", tool, window->by_thread ? "--tid" : "-p",
			row->tid, span);
}

static void print_mostly_asleep(const struct state_window *window,
				const struct target_options *targets, FILE *out)
{
	const struct state_row *busiest = NULL;

	VEC_FOR_EACH(window->rows, row) {
		if (row->is_alive && !busiest && targets__are_named(targets))
			busiest = row;
	}
	if (!busiest && targets__are_named(targets) && !targets->command) {
		fputs("\nEvery thread has exited.\n", out);
		return;
	}
	fputs("\nMostly asleep. The stacks of the waits show whether work is held up. Next:\n",
	      out);
	if (targets->command)
		fputs("  offcputime -- COMMAND\n", out);
	else if (busiest)
		fprintf(out, "  offcputime -p %" PRIu32 " 10\n", busiest->tgid);
	else
		fputs("  offcputime 10\n", out);
}

void states__print_next_step(const struct state_window *window,
			     const struct target_options *targets, FILE *out)
{
	bool is_host = !targets__are_named(targets);
	struct lead lead = find_lead(window, true, is_host);
	struct lead ended = find_lead(window, false, is_host);

	/* A command is run again, so its processes need not have lived on. */
	if (!lead.row || (targets->command && ended.ns > lead.ns))
		lead = ended;
	if (!lead.row) {
		print_mostly_asleep(window, targets, out);
		return;
	}
	fprintf(out, "\nThe largest state that is not idle is '%s', in %s %" PRIu32 "%s. Next:\n",
		states[lead.state].key, window->by_thread ? "thread" : "process", lead.row->tid,
		lead.row->is_alive ? "" : ", which has exited");
	print_command(window, targets, lead.row->is_alive ? lead.row : NULL, lead.state, out);
}
