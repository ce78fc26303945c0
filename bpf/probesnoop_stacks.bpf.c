/* Events with their stacks. */
#define PROBE_FOLLOW_UP submit_with_stacks

#include "bpf/lib/probe/probe_events.bpf.h"
#include "bpf/lib/stacks/stacks.bpf.h"

static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	struct probe_event *event = event_reserve(event_size());
	u32 is_filled = true;

	if (!event) {
		event_drop();
		return false;
	}
	event_fill(event, hit);
	*token = (u64)event;
	/* Or the compiler would work the result out from the pointer. */
	OPAQUE(is_filled);
	return is_filled;
}

static __always_inline void submit_with_stacks(void *ctx, u64 token, bool is_kernel_entry)
{
	struct probe_event *event = (void *)token;
	struct task_stack_ids ids;

	event->stack.was_lost =
		!stack_take(ctx, &ids, is_kernel_entry ? STACK_FROM_ENTRY : STACK_FROM_PROBE);
	event->stack.kernel = ids.kernel;
	event->stack.user = ids.user;
	event_submit(event, event_size());
}
