#include "libtrace/sched/wait_tool.h"

#include "libtrace/base/mem.h"

struct session *wait_tool__new_session(const struct wait_tool_options *options)
{
	if (options->waits.min_us > options->waits.max_us)
		errno = -cli__usage_error("-m exceeds -M, so no wait could pass; lower -m");
	else if (options->session.targets.kind == TASKS_KERNEL &&
		 options->stacks.halves == STACKS_USER)
		errno = -cli__usage_error("kernel threads have no user stacks; drop -k or -U");
	else
		return session__new(&options->session);
	return NULL;
}

int wait_tool__run_with_wakers(struct session *session, const struct bpf_object *object,
			       const struct wait_tool_options *options, enum stack_layout layout)
{
	OWNED(stack_capture) *capture = stack_capture__new(session, object, &options->stacks);
	OWNED(waits) *waits = waits__new(capture, &options->waits);
	struct stack_profile kind = { .layout = layout, .unit = STACK_UNIT_NS };
	char end[48];
	OWNED_MEM char *banner =
		mem__printf("Tracing blocked time (us) by %s %sstack%s",
			    stack_options__describe(&options->stacks),
			    layout == STACK_LAYOUT_CHAIN ? "off-CPU and waker " : "",
			    schedule__describe(&options->session.schedule, end));

	/* A waker's kernel frames say whether it was an interrupt, even under -U. */
	stack_capture__need_kernel_symbols(capture);
	return stack_report__run(capture, kind, banner);
}
