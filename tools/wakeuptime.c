/* wakeuptime: blocked time, summed by the stack that ended it. */
#include "libtrace/base/mem.h"
#include "libtrace/sched/waits.h"

#include "wakeuptime.skel.h"

static struct wait_tool_options opt = { WAIT_TOOL_DEFAULTS, .stacks.walks_others = true };

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt),
	{},
};

static int run(void)
{
	OWNED(session) *session = waits__new_session(&opt);
	struct wakeuptime_bpf *skel = session ? SESSION_OPEN(session, wakeuptime_bpf) : NULL;

	if (!skel)
		return -errno;

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct stack_profile kind = { .layout = STACK_LAYOUT_WAKER, .unit = STACK_UNIT_NS };
	char end[48];
	OWNED_MEM char *banner = mem__printf("Tracing blocked time (us) by %s stack%s",
					     stack_options__describe(&opt.stacks),
					     schedule__describe(&opt.session.schedule, end));

	waits__new(capture, WAITS_BPF(skel), &opt.waits);
	return stack_report__new(capture, kind) ? session__run(session, banner) : -errno;
}

const struct cli wakeuptime_tool = {
	.question = "Who ends those waits?",
	.summary = "Sum the time that threads stay blocked, by the stack that woke them.",
	.examples = "wakeuptime -p 185 10               who wakes one process, for ten seconds\n"
		    "wakeuptime -u -f 30 > out.folded   all user threads, for a flame graph\n",
	.options = options,
	.run = run,
};
