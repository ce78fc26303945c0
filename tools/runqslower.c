/* runqslower: a line for each long wait for a CPU. */
#include <string.h>

#include "bpf/abi/sched/runqslower.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/events/events.h"
#include "libtrace/sched/run_queue.h"
#include "libtrace/stacks/event_stacks.h"

#include "runqslower.skel.h"
#include "runqslower_stacks.skel.h"

#define MOVED_PER_CPU 32
#define LEAST_MOVED 512

static struct session_options session_options = { .output.writers = event_writers };
static int64_t min_us = 10000;
static bool shows_previous;
static const char *name_prefix = "";
static struct event_stacks stacks = { .options.walks_others = true };

static const struct cli_option options[] = {
	CLI_POSITIONAL("min_us", cli__set_range, &min_us,
		       "show waits longer than so many microseconds (10000)", .max = INT32_MAX),
	CLI_STRING('c', "comm-prefix", "TEXT", &name_prefix, "only threads whose name starts so"),
	CLI_HEADING("Output"),
	CLI_DURATION('d', "duration", &session_options.schedule.duration_ns,
		     "how long to trace, such as 0.5, 30 or 5m (until Ctrl-C)"),
	CLI_FLAG('P', "previous", &shows_previous, "add the thread that ran just before"),
	OPTS_STACKS_OF_EVENTS(&stacks, "add that thread and its stack, as it gave way"),
	OPTS_EVENT_TOOL(&session_options, 't', 0),
	{},
};

static const char *const causes[] = {
	[BLAME_UNKNOWN] = "unknown", [BLAME_IDLE] = "idle", [BLAME_THROTTLED] = "throttled"
};

static char *name_of(const struct blame_holder *holder, char comm[static COMM_SIZE + 1])
{
	comm[COMM_SIZE] = '\0';
	return memcpy(comm, holder->comm, COMM_SIZE);
}

static void print_holder(const struct cell *cell, FILE *out)
{
	const struct slow_wait *wait = cell->row;
	const struct blame_holder *holder = &wait->top.holder;
	char comm[COMM_SIZE + 1];

	if (holder->kind == BLAME_PROCESS) {
		text__make_printable(name_of(holder, comm));
		fprintf(out, "%s (%u)", comm, holder->tgid);
	} else {
		fprintf(out, "[%s]", causes[holder->kind]);
	}
	if (holder->kind != BLAME_UNKNOWN && wait->duration_ns)
		fprintf(out, " %.0f%%", 100.0 * (double)wait->top.ns / (double)wait->duration_ns);
}

static void write_holder(const struct cell *cell, struct json *json)
{
	const struct blame_share *top = &((const struct slow_wait *)cell->row)->top;

	if (top->holder.kind == BLAME_UNKNOWN) {
		json__null(json, cell->column->key);
		return;
	}
	json__begin_object(json, cell->column->key);
	if (top->holder.kind == BLAME_PROCESS) {
		json__string(json, "comm", name_of(&top->holder, (char[COMM_SIZE + 1]){}));
		json__u64(json, "pid", top->holder.tgid);
	} else {
		json__string(json, "cause", causes[top->holder.kind]);
	}
	json__u64(json, "ns", top->ns);
	json__end_object(json);
}

static const struct cell_type holder_cell = { .print = print_holder, .write = write_holder };

#define EVENT(...) COLUMN(struct slow_wait, __VA_ARGS__)
static const struct column columns[] = {
	COLUMN_OF_ROW("TIME", -8, NULL, cell__time_of_day),
	COLUMN_COMM("COMM"),
	COLUMN_PID(NULL),
	COLUMN_TID("TID"),
	EVENT(duration_ns, "LAT(us)", 14, "duration_ns", cell__microseconds),
	EVENT(previous_comm, "PREV COMM", -16, NULL, cell__text, .when = &shows_previous),
	EVENT(previous_tid, "PREV TID", -8, NULL, cell__unsigned, .when = &shows_previous),
	COLUMN_OF_ROW("HOLDER", 0, "holder", holder_cell),
	EVENT(previous_comm, NULL, 0, "prev_comm", cell__text),
	EVENT(previous_tid, NULL, 0, "prev_tid", cell__unsigned),
	COLUMN_STACK(struct slow_wait, "prev_stack", &stacks),
	{},
};

static int on_event(void *context, const void *record, size_t size)
{
	const struct slow_wait *wait = record;

	if (!text__starts_with(wait->head.comm, name_prefix))
		return 0;
	return events__print(*(struct events **)context, wait);
}

struct slow_waits_bpf {
	__u64 *min_ns;
	struct bpf_map *histories, *carried;
};
#define SLOW_WAITS_BPF(skel)                                                                       \
	((struct slow_waits_bpf){ &(skel)->rodata->min_ns, (skel)->maps.cpu_histories,             \
				  (skel)->maps.blame_carried })

static int trace(struct session *session, struct events_bpf stream, struct run_queue_bpf queue,
		 struct slow_waits_bpf bpf)
{
	OWNED_MEM char *banner =
		mem__printf("Tracing run queue latency higher than %ld us", (long)min_us);
	uint32_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	struct events_plan plan = { .columns = columns,
				    .banner = banner,
				    .remedy = "raise min_us, or narrow them with -p",
				    .handler = on_event,
				    .counts_unpaired = true };

	shows_previous |= stacks.are_wanted;
	run_queue__new(session, queue, false);
	*bpf.min_ns = min_us * NSEC_PER_USEC;
	bpf_program__set_autoload(queue.on_move, true);
	bpf_map__set_max_entries(bpf.histories, cpus);
	bpf_map__set_max_entries(bpf.carried, MAX(cpus * MOVED_PER_CPU, (uint32_t)LEAST_MOVED));
	return event_stacks__run(&stacks, session, stream, plan);
}

static int run(void)
{
	OWNED(session) *session = session__new(&session_options);

	if (!session)
		return -errno;
	return WITH_EVENT_SKELETON(
		session, runqslower, &stacks,
		trace(session, EVENTS_BPF(skel), RUN_QUEUE_BPF(skel), SLOW_WAITS_BPF(skel)));
}

const struct cli runqslower_tool = {
	.question = "Which threads wait long for a CPU, and who holds it?",
	.summary = "Show each long wait for a CPU, with who held that CPU meanwhile.",
	.examples = "runqslower                     waits of over 10 ms\n"
		    "runqslower -p 185 1000         one process's, of over 1 ms\n"
		    "runqslower --stacks 50000      what the CPU was doing when it came free\n",
	.options = options,
	.run = run,
};
