/* tstates: where each thread's time goes. */
#include "bpf/abi/sched/tstates.h"
#include "libtrace/sched/state_report.h"
#include "tstates.skel.h"

static struct session_options session_options = { .output.formats = FORMAT_BIT(FORMAT_JSON) };
static struct state_options state_options = { .top = STATES_TOP_DEFAULT };

static const struct cli_option options[] = {
	ARGS_INTERVAL_COUNT(&session_options.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('L', "tids", &state_options.by_thread, "a row for each thread, not each process"),
	CLI_RANGE(0, "top", "N", &state_options.top, 0, INT32_MAX,
		  "rows of text, or 0 for all (20 on a terminal, else all)"),
	OPT_TIMESTAMP(&session_options.schedule),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output, "text or json"),
	OPTS_TARGET(&session_options.targets, 't', 'c'),
	OPTS_TASK_KIND(&session_options.targets),
	OPTS_SESSION(&session_options),
	{},
};

static int run(void)
{
	OWNED(session) *session = session__new(&session_options);
	struct tstates_bpf *skel = session ? SESSION_OPEN(session, tstates_bpf) : NULL;

	return skel ? state_report__run(session, skel->obj, &state_options) : -errno;
}

const struct cli tstates_tool = {
	.summary = "Split each thread's time into states: running, runnable, or waiting for what.",
	.examples = "tstates 5 1                    # every process, over five seconds\n"
		    "tstates -L -p 185 1            # each thread of one process, each second\n"
		    "tstates -c /system.slice 5 1   # one cgroup\n"
		    "tstates -j -- make             # a command and its children, as JSON\n",
	.options = options,
	.run = run,
};
