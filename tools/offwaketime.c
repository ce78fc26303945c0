/* offwaketime: off-CPU time, summed by the stack that waited joined to the one that woke it. */
#include "libtrace/sched/wait_tool.h"

#include "offwaketime.skel.h"

static struct wait_tool_options opt = WAIT_TOOL_DEFAULTS;

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt),
	{},
};

static int run(void)
{
	OWNED(session) *session = wait_tool__new_session(&opt);
	struct offwaketime_bpf *skel = session ? SESSION_OPEN(session, offwaketime_bpf) : NULL;

	return skel ? wait_tool__run_with_wakers(session, skel->obj, &opt, STACK_LAYOUT_CHAIN)
		    : -errno;
}

const struct cli offwaketime_tool = {
	.summary = "Sum off-CPU time by the stack that waited and the stack that woke it.",
	.examples = "offwaketime -p 185 -f > out.folded  one process, for a chain graph\n"
		    "offwaketime --state D 10            uninterruptible waits, for ten seconds\n",
	.options = options,
	.run = run,
};
