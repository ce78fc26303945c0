/* offwaketime: off-CPU time, summed by the stack that waited joined to the one that woke it. */
#include "libtrace/base/mem.h"
#include "libtrace/sched/waits.h"

#include "offwaketime.skel.h"

static struct wait_tool_options opt = { WAIT_TOOL_DEFAULTS, .stacks.walks_others = true };

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt, OPT_IGNORE_IDLE(&opt.stacks.style.filter), ),
	{},
};

static int run(void)
{
	OWNED(session) *session = waits__new_session(&opt);
	struct offwaketime_bpf *skel = session ? SESSION_OPEN(session, offwaketime_bpf) : NULL;

	if (!skel)
		return -errno;

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct stack_profile kind = { .layout = STACK_LAYOUT_CHAIN, .unit = STACK_UNIT_NS };
	char end[48];
	OWNED_MEM char *banner =
		mem__printf("Tracing blocked time (us) by %s off-CPU and waker stack%s",
			    stack_options__describe(&opt.stacks),
			    schedule__describe(&opt.session.schedule, end));

	waits__new(capture, BLOCKED_WAITS_BPF(skel), &opt.waits);
	return stack_report__new(capture, kind) ? session__run(session, banner) : -errno;
}

const struct cli offwaketime_tool = {
	.question = "Which blocked stack was woken by which other?",
	.summary = "Sum off-CPU time by the stack that waited and the stack that woke it.",
	.examples = "offwaketime -p 185 -f > out.folded  one process, for a chain graph\n"
		    "offwaketime --state D 10            uninterruptible waits, for ten seconds\n",
	.options = options,
	.run = run,
};
