/* stackcount: the stacks that lead to a function, tracepoint or USDT probe. */
#include "libtrace/base/log.h"
#include "libtrace/probe/probes.h"
#include "libtrace/stacks/report.h"

#include "stackcount.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
	struct stack_options stacks;
} opt = {
	.session.output.writers = stack_writers,
	.probes = { .takes_stacks = true, .skips_tracer = true },
};

static const struct cli_option options[] = {
	ARG_PROBE(&opt.probes, &opt.session),
	OPTS_PROBE(&opt.probes),
	OPT_PROBE_CPU(&opt.probes),
	CLI_OPTION(0, "sum", "VALUE", word_list__add, &opt.probes.columns,
		   "add up this argument, as bytes, in place of counting", .max = 1),
	OPTS_STACK(&opt.stacks),
	OPT_OFFSETS(&opt.stacks),
	CLI_FLAG('v', "verbose", &opt.stacks.style.addresses, "show addresses in text output"),
	CLI_FLAG('P', "perpid", &opt.stacks.style.per_process, "keep processes apart, as -p does"),
	OPTS_STACK_VIEW(&opt.stacks.style),
	OPTS_STACK_OUTPUT(&opt.session),
	OPT_INTERVAL(&opt.session.schedule),
	OPT_DURATION('D', &opt.session.schedule),
	OPT_TIMESTAMP(&opt.session.schedule),
	OPTS_TARGET(&opt.session.targets, 't', 0),
	OPTS_SESSION(&opt.session),
	CLI_FLAG(0, "diagnostics", &log_verbose, "what -v is in the other tools"),
	OPT_NO_SOURCE(0),
	{},
};

static int check_plan(const struct probe_plan *plan)
{
	if (plan->config.text_columns)
		return wanted_value__refuse(&plan->columns[0], "a string cannot be added up");
	if (plan->columns[0].style == VALUE_FLOAT)
		return wanted_value__refuse(&plan->columns[0],
					    "a floating-point value is no number of bytes");
	if (plan->config.column_count && plan->columns[0].style == VALUE_UNTYPED &&
	    value_ref__is_result(&plan->columns[0].ref))
		return wanted_value__refuse(
			&plan->columns[0],
			"a failed int would look huge; write retval:s32 or retval:s64");
	return 0;
}

/* BPF tags a busy stack with its CPU. */
static void join_cpus(void *context, struct stack_key *key)
{
	key->tag = 0;
}

static int run(void)
{
	OWNED(probe_plan) *plan = NULL;

	probe_options__choose_stacks(&opt.probes, &opt.stacks);

	int err = probe_plan__new(&opt.probes, &opt.session.targets, &plan);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);
	struct stackcount_bpf *skel = session ? SESSION_OPEN(session, stackcount_bpf) : NULL;
	struct probes *probes = skel ? probes__new(session, PROBES_BPF(skel), plan) : NULL;

	err = probes ? check_plan(plan) : -errno;
	if (!probes || err)
		return err;
	opt.stacks.style.per_process |=
		opt.stacks.style.pids || opt.session.targets.tgids.ids.count > 0;
	skel->rodata->by_process = opt.stacks.style.per_process;
	probes->reported_losses = 1U << LOSS_SKIPPED;

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct stack_profile kind = {
		.layout = STACK_LAYOUT_EVENTS,
		.unit = opt.probes.columns.words.count ? STACK_UNIT_BYTES : STACK_UNIT_EVENTS,
		.event = opt.probes.pattern,
	};

	capture->hooks.inspect = join_cpus;
	return stack_report__new(capture, kind) ? probes__run(probes) : -errno;
}

const struct cli stackcount_tool = {
	.question = "Which stacks lead to such a probe?",
	.summary = "Count the stacks that lead to a function, tracepoint or USDT probe.",
	.examples = "stackcount -D 5 submit_bio                       who issues block I/O\n"
		    "stackcount -f t:exceptions:page_fault_user       page faults, folded\n"
		    "stackcount -p 185 --sum arg1 -o alloc.html c:malloc   bytes allocated\n",
	.options = options,
	.run = run,
};
