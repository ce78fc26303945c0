#include "libtrace/report/wait_tool.h"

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
