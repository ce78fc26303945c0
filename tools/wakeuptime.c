/* wakeuptime: blocked time, summed by the stack that ended it. */
#include "libtrace/base/mem.h"
#include "libtrace/report/wait_tool.h"

#include "wakeuptime.skel.h"

static struct wait_tool_options opt = WAIT_TOOL_DEFAULTS;

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt),
	{},
};

static const struct cli cli = {
	.summary = "Sum the time that threads stay blocked, by the stack that woke them.",
	.examples = "wakeuptime -p 185 10               who wakes one process, for ten seconds\n"
		    "wakeuptime -u -f 30 > out.folded   all user threads, for a flame graph\n",
	.options = options,
};

static int run(void)
{
	OWNED(session) *session = wait_tool__new_session(&opt);
	struct wakeuptime_bpf *skel = session ? SESSION_OPEN(session, wakeuptime_bpf) : NULL;

	if (!skel)
		return -errno;

	OWNED(stack_capture) *capture = stack_capture__new(session, skel->obj, &opt.stacks);
	OWNED(waits) *waits = waits__new(capture, &opt.waits);
	struct stack_profile kind = { .layout = STACK_LAYOUT_WAKER, .unit = STACK_UNIT_NS };
	char end[48];
	OWNED_MEM char *banner = mem__printf("Tracing blocked time (us) by %s stack%s",
					     stack_options__describe(&opt.stacks),
					     schedule__describe(&opt.session.schedule, end));

	/* A waker's kernel frames say whether it was an interrupt, even under -U. */
	stack_capture__need_kernel_symbols(capture);
	return stack_report__run(capture, kind, banner);
}

int main(int argc, char **argv)
{
	return cli__main(&cli, argc, argv, run);
}
