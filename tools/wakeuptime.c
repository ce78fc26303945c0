/* wakeuptime: blocked time, summed by the stack that ended it. */
#include "libtrace/sched/wait_tool.h"

#include "wakeuptime.skel.h"

static struct wait_tool_options opt = WAIT_TOOL_DEFAULTS;

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt),
	{},
};

static int run(void)
{
	OWNED(session) *session = wait_tool__new_session(&opt);
	struct wakeuptime_bpf *skel = session ? SESSION_OPEN(session, wakeuptime_bpf) : NULL;

	return skel ? wait_tool__run_with_wakers(session, skel->obj, &opt, STACK_LAYOUT_WAKER)
		    : -errno;
}

const struct cli wakeuptime_tool = {
	.summary = "Sum the time that threads stay blocked, by the stack that woke them.",
	.examples = "wakeuptime -p 185 10               who wakes one process, for ten seconds\n"
		    "wakeuptime -u -f 30 > out.folded   all user threads, for a flame graph\n",
	.options = options,
	.run = run,
};
