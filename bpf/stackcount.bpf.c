/* Counts the hits of a probe, or adds up its first column, by stack. */
#define PROBE_FOLLOW_UP count_stack

#include "bpf/lib/probe/probe.bpf.h"
#include "bpf/lib/stacks/stacks.bpf.h"

const volatile bool by_process;

/* The token is the weight. */
static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	*token = probe_config.column_count ? hit->values.numbers[0] : 1;
	if (hit->values.unreadable)
		loss_add(LOSS_UNREADABLE, 1);
	/* A negative result is an error's number, and no amount. */
	return (s64)*token > 0;
}

static __always_inline void count_stack(void *ctx, u64 token, bool is_kernel_entry)
{
	struct weight_message message = { .weight = token };
	struct task_stack_ids *task = &message.key.task;

	if (!stack_take(ctx, task, is_kernel_entry ? STACK_FROM_ENTRY : STACK_FROM_PROBE)) {
		stack_lose(message.weight);
		return;
	}
	/* Threads are never told apart, and one key for them all keeps the map small. */
	task->tid = task->tgid;
	if (by_process)
		task_comm(BPF_CORE_READ(current_task_untyped(), group_leader), task->comm);
	message.key.service = service_key_current();
	stack_count(&message);
}
