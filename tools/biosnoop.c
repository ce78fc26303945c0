/* biosnoop: a line for each block I/O. */
#include "bpf/abi/block/biosnoop.h"
#include "libtrace/base/clock.h"
#include "libtrace/block/block.h"
#include "libtrace/events/events.h"
#include "libtrace/stacks/event_stacks.h"

#include "biosnoop.skel.h"
#include "biosnoop_stacks.skel.h"

static struct {
	struct session_options session;
	const char *disk;
	int64_t min_ms;
	bool queue, pattern, time_of_day;
} opt = { .session.output.writers = event_writers };
static struct block_config config = { .wants_submitters = true };
static struct event_stacks stacks;

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	CLI_STRING('d', "disk", "DISK", &opt.disk, "only this disk or partition, by name or path"),
	CLI_RANGE('m', "min", "MS", &opt.min_ms, 0, INT32_MAX, "only I/O that takes so long"),
	CLI_HEADING("Output"),
	CLI_FLAG('Q', "queue", &opt.queue, "add the time queued in the kernel", .alias = "queued"),
	CLI_FLAG('P', "pattern", &opt.pattern, "add whether it is sequential or random"),
	CLI_FLAG('t', "timestamp", &opt.time_of_day, "show the time of day"),
	OPTS_STACKS_OF_EVENTS(&stacks, "add the stack that submitted it"),
	OPTS_EVENT_TOOL(&opt.session, 0, 'c'),
	{},
};

#define EVENT(...) COLUMN(struct io_event, __VA_ARGS__)

static int trace(struct session *session, struct events_bpf bpf, struct block_bpf block,
		 struct biosnoop_config *own_config)
{
	static const char *const letters[] = { "?", "S", "R" };
	static const char *const patterns[] = { "unknown", "sequential", "random" };
	bool shows_elapsed = !opt.time_of_day;

	*own_config = (struct biosnoop_config){ opt.min_ms * NSEC_PER_MSEC, opt.pattern };
	config.filter_tasks = targets__are_named(&opt.session.targets);
	config.include_queued = opt.queue || outputs__find(session__outputs(session), FORMAT_JSON);

	struct block_layer *layer = block_layer__new(session, block, config);
	const struct column columns[] = {
		EVENT(head.time_ns, "TIME(s)", -11, NULL, cell__elapsed, .decimals = 6,
		      .when = &shows_elapsed),
		COLUMN_OF_ROW("TIMESTAMP", -12, NULL, cell__time_of_day, .decimals = 3,
			      .when = &opt.time_of_day),
		EVENT(head.comm, "COMM", -14, "comm", cell__text, .decimals = 14),
		COLUMN_PID("PID"),
		COLUMN_TID(NULL),
		EVENT(disk, "DISK", -9, "disk", cell__text),
		EVENT(flags, "T", -1, "flags", cell__block_flags, .context = layer),
		EVENT(sector, "SECTOR", -10, "sector", cell__unsigned),
		EVENT(bytes, "BYTES", -7, "bytes", cell__unsigned),
		EVENT(pattern, "P", -1, NULL, cell__word, .words = letters, .when = &opt.pattern),
		EVENT(pattern, NULL, 0, "access", cell__word, .words = patterns,
		      .when = &opt.pattern),
		EVENT(queued_ns, "QUE(ms)", 7, NULL, cell__known_milliseconds, .decimals = 2,
		      .when = &opt.queue),
		EVENT(queued_ns, NULL, 0, "queued_ns", cell__known_milliseconds),
		EVENT(duration_ns, "LAT(ms)", 7, "duration_ns", cell__milliseconds, .decimals = 2),
		EVENT(has_failed, NULL, 0, "failed", cell__flag),
		COLUMN_STACK(struct io_event, "stack", &stacks),
		{},
	};
	struct events_plan plan = { .columns = columns,
				    .remedy = "narrow them with -m, -d or -p",
				    .counts_unpaired = true };

	if (!layer)
		return -errno;
	return event_stacks__run(&stacks, session, bpf, plan);
}

static int run(void)
{
	int err = opt.disk ? block_target__find(opt.disk, &config.target) : 0;

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return WITH_EVENT_SKELETON(
		session, biosnoop, &stacks,
		trace(session, EVENTS_BPF(skel), BLOCK_BPF(skel), &skel->rodata->biosnoop_config));
}

const struct cli biosnoop_tool = {
	.question = "Who submits each block I/O, and how long does it take?",
	.summary = "Show each block I/O, with who submitted it and how long it took.",
	.examples = "biosnoop -Q                    every I/O, with its time in the queue\n"
		    "biosnoop -m 10 -t              those of 10 ms or more, with the time of day\n"
		    "biosnoop -d /dev/mapper/data   as a volume's users see it\n"
		    "biosnoop --stacks -p 185       which code does I/O\n",
	.options = options,
	.run = run,
};
