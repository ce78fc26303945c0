#include "libtrace/sched/state_advice.h"

#include <inttypes.h>

#include "libtrace/base/macros.h"

#define BUSY_PERCENT 50
#define NOTABLE_PERCENT 10
/* Where the CPU controller is in cgroup v1, its line comes before that of v2. */
#define FIND_CPU_CGROUP "grep -Em1 '[:,]cpu[:,]|^0::' /proc/%" PRIu32 "/cgroup | cut -d: -f3-"

const struct state_name state_names[STATE_COUNT] = {
	[STATE_USER] = { "user", "USER", 'u', "profile", "10" },
	[STATE_KERNEL] = { "kernel", "KERN", 'k', "profile", "10" },
	[STATE_RUNNABLE] = { "runnable", "RUNQ", 'R', "runqlat --blame", "10 1" },
	[STATE_THROTTLED] = { "throttled", "THROT", 'T', NULL, NULL },
	[STATE_DISK] = { "disk", "DISK", 'D', "offcputime", "10" },
	[STATE_PAGING] = { "paging", "PAGE", 'P', "offcputime", "10" },
	[STATE_LOCK] = { "lock", "LOCK", 'L', "offwaketime", "10" },
	[STATE_IO] = { "io", "IO", 'I', "offcputime", "10" },
	[STATE_SLEEP] = { "sleep", "SLEEP", '.', NULL, NULL },
	[STATE_STOPPED] = { "stopped", "STOP", 'S', "offcputime", "1" },
	[STATE_OTHER] = { "other", "OTHER", 'o', "offcputime", "10" },
};

double state_window__percent(const struct state_window *window, uint64_t ns)
{
	return 100.0 * (double)ns / (double)MAX(window->end_ns - window->start_ns, 1);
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
			if (ns > lead.ns && state_window__percent(window, ns) >= least_percent)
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
	const char *tool = state_names[state].command, *span = state_names[state].span;

	if (state == STATE_THROTTLED && (targets->command || !row))
		fputs("  usecheck --cgroup PATH\n", out);
	else if (targets->command)
		fprintf(out, "  %s -- COMMAND\n", tool);
	else if (!row)
		fprintf(out, "  %s %s\n", tool, span);
	else if (state == STATE_THROTTLED)
		fprintf(out, "  usecheck --cgroup \"$(" FIND_CPU_CGROUP ")\"\n", row->tid);
	else
		fprintf(out, "  %s %s %" PRIu32 " %s\n", tool,
			window->grouping == STATES_BY_THREAD ? "--tid" : "-p", row->tid, span);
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
		state_names[lead.state].key,
		window->grouping == STATES_BY_THREAD ? "thread" : "process", lead.row->tid,
		lead.row->is_alive ? "" : ", which has exited");
	print_command(window, targets, lead.row->is_alive ? lead.row : NULL, lead.state, out);
}
