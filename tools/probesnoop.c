/* probesnoop: a line for each hit of a function, tracepoint or USDT probe. */
#include "libtrace/probe/event_report.h"

#include "probesnoop.skel.h"
#include "probesnoop_stacks.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
	struct stack_options stacks;
} opt = {
	.session.output.formats = FORMAT_BIT(FORMAT_JSON),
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
	OPT_JSON(&opt.session.output),
	OPTS_OUTPUT(&opt.session.output, "text or json"),
	OPTS_TARGET(&opt.session.targets, 't', 0),
	OPTS_SESSION(&opt.session),
	{},
};

static int run(void)
{
	OWNED(probes) *probes = NULL;

	probe_options__choose_stacks(&opt.probes, &opt.stacks);

	int err = probes__new(&opt.probes, &opt.session, &probes);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);

	if (!session ||
	    !(opt.probes.takes_stacks ? (void *)SESSION_OPEN(session, probesnoop_stacks_bpf)
				      : (void *)SESSION_OPEN(session, probesnoop_bpf)))
		return -errno;
	return event_report__run(probes, session, session__object(session, 0), &opt.stacks);
}

const struct cli probesnoop_tool = {
	.summary = "Print a line for each hit of a function, tracepoint or USDT probe.",
	.examples =
		"probesnoop t:syscalls:sys_enter_openat filename    files as they are opened\n"
		"probesnoop -p 185 c:open arg1:str retval:s32       a call with its result\n"
		"probesnoop --stacks t:signal:signal_generate       who sends signals, and why\n"
		"probesnoop -j -p 185 u:postgres:query__start arg1:str\n",
	.options = options,
	.run = run,
};
