/* Counts the hits of a probe, or adds up its first column, by stack. */
#define PROBE_FOLLOW_UP count_stack

#include "bpf/lib/probe/probe.bpf.h"
#include "bpf/lib/stacks/stacks.bpf.h"

#define CANDIDATES 16
#define BUSY_LEAD 256

/* Of the stacks that share this place, the one that leads, and by how many hits. */
struct candidate {
	u32 id, lead;
};

const volatile bool by_process;

DEFINE_MAP(candidates, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct candidate, CANDIDATES, 0);

/* The token is the weight. */
static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	*token = probe_config.column_count ? hit->values.numbers[0] : 1;
	if (hit->values.unreadable)
		loss_add(LOSS_UNREADABLE, 1);
	/* A negative result is an error's number, and no amount. */
	return (s64)*token > 0;
}

/* Whether the stack has a good share of this CPU's hits. Few can, and an error is harmless. */
static __always_inline bool is_busy(const struct task_stack_ids *task)
{
	u64 hash = hash_word(task->kernel + task->tgid, task->user);
	struct candidate *candidate = array_at(&candidates, hash % CANDIDATES);
	u32 id = hash >> 32;

	if (!candidate)
		return false;
	if (!candidate->lead)
		candidate->id = id;
	if (candidate->id != id) {
		candidate->lead--;
		return false;
	}
	candidate->lead += candidate->lead < 2 * BUSY_LEAD;
	return candidate->lead > BUSY_LEAD;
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
	/* Or every CPU would add to one word. The loader joins the totals again. */
	if (is_busy(task))
		message.key.tag = 1 + bpf_get_smp_processor_id();
	message.key.service = service_key_current();
	stack_count(&message);
}
