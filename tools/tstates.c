/* tstates: where each thread's time goes. */
#include "libtrace/base/mem.h"
#include "libtrace/sched/state_output.h"
#include "libtrace/sched/thread_states.h"
#include "libtrace/tasks/go_hint.h"

#include "tstates.skel.h"

#define GROUPING_DEFAULT ((enum state_grouping) - 1)

static struct session_options session_options = { .output.writers = state_writers };
static enum state_grouping grouping = GROUPING_DEFAULT;
static int64_t top = STATES_TOP_DEFAULT;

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
	if (!thread_states__new(session, THREAD_STATES_BPF(skel), grouping, top))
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
