/* probesnoop: a line for each hit of a function, tracepoint or USDT probe. */
#include "tools/probesnoop.h"

#include "libtrace/probe/cells.h"
#include "libtrace/stacks/event_stacks.h"

#include "probesnoop.skel.h"
#include "probesnoop_stacks.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
	struct stack_options stacks;
} opt = {
	.session.output.writers = event_writers,
	.probes = { .shows_all_columns = true, .skips_tracer = true },
};

static const struct cli_option options[] = {
	ARG_PROBE(&opt.probes, &opt.session),
	CLI_POSITIONAL("VALUE", word_list__add, &opt.probes.columns,
		       "what to show, such as count, arg1:str or retval:s32 (all declared)",
		       .max = PROBE_MAX_COLUMNS, .repeated = true),
	OPTS_PROBE(&opt.probes),
	OPT_PROBE_CPU(&opt.probes),
	CLI_HEADING("Output"),
	OPT_DURATION('d', &opt.session.schedule),
	OPTS_EVENT_STACKS(&opt.probes, &opt.stacks),
	OPTS_EVENT_TOOL(&opt.session, 't', 0),
	{},
};

static int print_hits(struct session *session, struct events_bpf bpf, const struct probes *probes,
		      struct stack_capture *capture)
{
	struct probe_plan *plan = probes->attacher->plan;
	struct event_stacks stacks = { .are_wanted = capture, .capture = capture };
	bool is_timed = plan->config.pairing, has_values = plan->config.column_count;
	const struct column columns[] = {
		COLUMN_OF_ROW("TIME", -15, NULL, cell__time_of_day, .decimals = 6),
		COLUMN_PID("PID"),
		COLUMN_TID("TID"),
		COLUMN_COMM("COMM"),
		COLUMN(struct probe_event, cpu, NULL, 0, "cpu", cell__unsigned),
		COLUMN(struct probe_event, duration_ns, "LAT(ms)", 10, NULL, cell__milliseconds,
		       .decimals = 3, .when = &is_timed),
		COLUMN_OF_ROW("PROBE", 0, "probe", cell__probe_name, .context = plan),
		COLUMN(struct probe_event, duration_ns, NULL, 0, "duration_ns", cell__unsigned,
		       .when = &is_timed),
		COLUMN_OF_ROW(has_values ? "ARGS" : NULL, 0, "args", cell__probe_values,
			      .context = plan),
		COLUMN_STACK(struct probe_event, "stack", &stacks),
		{},
	};
	struct events_plan stream = {
		.columns = columns,
		.banner = probes->banner,
		.remedy = "narrow them with --where, or count them with funccount",
		.leaves_summary = capture,
	};

	events__new(session, bpf, &stream);
	return session__run(session, NULL);
}

int probesnoop__trace(struct session *session, struct probe_plan *plan,
		      const struct stack_options *stacks)
{
	if (!plan->options->takes_stacks) {
		struct probesnoop_bpf *skel = SESSION_OPEN(session, probesnoop_bpf);
		struct probes *probes = skel ? probes__new(session, PROBES_BPF(skel), plan) : NULL;

		return probes ? print_hits(session, EVENTS_BPF(skel), probes, NULL) : -errno;
	}

	struct probesnoop_stacks_bpf *skel = SESSION_OPEN(session, probesnoop_stacks_bpf);
	struct probes *probes = skel ? probes__new(session, PROBES_BPF(skel), plan) : NULL;

	if (!probes)
		return -errno;
	return print_hits(session, EVENTS_BPF(skel), probes,
			  stack_capture__new(session, STACKS_BPF(skel), stacks));
}

static int run(void)
{
	OWNED(probe_plan) *plan = NULL;

	probe_options__choose_stacks(&opt.probes, &opt.stacks);

	int err = probe_plan__new(&opt.probes, &opt.session.targets, &plan)
			  ?: probe_plan__check_services(plan, opt.session.labels.per_service);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);

	return session ? probesnoop__trace(session, plan, &opt.stacks) : -errno;
}

const struct cli probesnoop_tool = {
	.question = "What are the arguments and the result of each call?",
	.summary = "Print a line for each hit of a function, tracepoint or USDT probe.",
	.examples =
		"probesnoop t:syscalls:sys_enter_openat filename    files as they are opened\n"
		"probesnoop -p 185 c:open arg1:str retval:s32       a call with its result\n"
		"probesnoop --stacks t:signal:signal_generate       who sends signals, and why\n"
		"probesnoop -j -p 185 u:postgres:query__start arg1:str\n",
	.options = options,
	.run = run,
};
