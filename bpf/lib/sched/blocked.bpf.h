/*
 * Records each wait under the stack that waited. The stack is taken when the thread runs again:
 * it has not changed, and by then the wait's length says whether it is worth a walk.
 * It needs WAITS_BLOCKED_STACK. With WAITS_AS_EVENTS, user space may ask for each wait by itself.
 */
#pragma once

#include "bpf/abi/stacks/time_tag.h"
#include "bpf/lib/sched/waits.bpf.h"
#ifdef WAITS_AS_EVENTS
#include "bpf/lib/sched/slow_waits.bpf.h"
#endif

/* The includer's: the weight to record for a wait that has ended, and its waker's part. */
static __always_inline u64 blocked_weigh(struct cpu_waits *cpu, struct wait_state *thread,
					 u64 length_ns, u64 now_ns);
static __always_inline void blocked_add_waker(const struct wait_state *thread,
					      struct stack_key *key);

/* The message is NULL if the wait's stack could not be taken. */
static __always_inline void blocked_record(struct weight_message *message, u64 weight)
{
#ifdef WAITS_AS_EVENTS
	if (wait_config.sends_events) {
		slow_wait_send(message ? &message->key.task : NULL);
		return;
	}
#endif
	if (message)
		stack_count(message);
	else
		stack_lose(weight);
}

static __always_inline u64 blocked_tag(struct task_struct *task, u64 weight, u64 now_ns)
{
	u64 tag = wait_tag(task);

	if (tag || !wait_config.tags_time)
		return tag;
	return time_tag__of_wait(now_ns - recording.start_ns, weight);
}

static __always_inline void blocked_end(struct cpu_waits *cpu, struct wait_state *thread,
					struct task_struct *next, u64 now_ns)
{
	if (!wait_is_open(thread, next))
		return;

	u64 weight = blocked_weigh(cpu, thread, wait_weight(thread, now_ns), now_ns);

#ifdef WAITS_AS_EVENTS
	if (weight && wait_config.sends_events && !slow_wait_prepare(thread, next, weight, now_ns))
		weight = 0;
#endif
	thread->since_ns = 0;
	if (!weight)
		return;
	if (!wait_config.stacks_at_switch_out) {
		cpu->pending_ns = weight;
		cpu->pending_tag = blocked_tag(next, weight, now_ns);
	} else if (thread->has_blocked_stack) {
		struct weight_message message = { .key.task = thread->blocked,
						  .key.tag = blocked_tag(next, weight, now_ns),
						  .weight = weight };

		message.key.service = service_key(next);
		blocked_add_waker(thread, &message.key);
		blocked_record(&message, weight);
	} else {
		blocked_record(NULL, weight);
	}
}

/* For the includer's sched_switch hook. A state is NULL for a task that is not followed. */
static __always_inline int blocked_switch(void *ctx, bool preempt, struct task_struct *prev,
					  struct wait_state *out, struct task_struct *next,
					  struct wait_state *in)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	u64 now_ns = bpf_ktime_get_ns();

	if (!cpu)
		return 0;
	/* The kernel skips a kprobe's program while another is under way on that CPU. */
	if (cpu->pending_ns) {
		blocked_record(NULL, cpu->pending_ns);
		cpu->pending_ns = 0;
	}

	if (out && wait_begin(out, prev, preempt, now_ns) && wait_config.stacks_at_switch_out)
		out->has_blocked_stack = wait_state_matches(out->state) &&
					 stack_take(ctx, &out->blocked, STACK_FROM_PROBE);
	cpu->saw_switch = in;
	if (in)
		blocked_end(cpu, in, next, now_ns);
	return 0;
}

/* A new thread waits for its first turn. */
static __always_inline struct wait_state *blocked_begin_new(struct task_struct *task)
{
	struct wait_state *thread = waits_follow(task) ? wait_state_get(task) : NULL;

	if (!thread)
		return NULL;
	wait_open(thread, task, bpf_ktime_get_ns(), 0);
	thread->preempted = false;
	stack_identify(task, true, &thread->blocked);
	thread->has_blocked_stack = true;
	return thread;
}

static __always_inline int blocked_resume(void *ctx, enum stack_origin origin)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);

	if (!cpu || !cpu->pending_ns)
		return 0;

	struct weight_message message = { .key.tag = cpu->pending_tag, .weight = cpu->pending_ns };
	u64 began_ns = wait_config.exact ? 0 : bpf_ktime_get_ns();

	cpu->pending_ns = 0;
	message.key.service = service_key_current();
#ifdef WAITS_WAKER
	struct wait_state *thread = wait_state_find(thread_current());

	if (thread)
		blocked_add_waker(thread, &message.key);
#endif
	if (stack_take(ctx, &message.key.task, origin))
		blocked_record(&message, message.weight);
	else
		blocked_record(NULL, message.weight);
	wait_charge(cpu, began_ns);
	return 0;
}

/* User space loads at most one of these two. */
SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_resume)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	struct task_struct *task = current_task();

	if (!cpu || !waits_follow(task))
		return 0;

	/* Some kernels now and then run no sched_switch program for a switch. */
	struct wait_state *thread =
		cpu->saw_switch || cpu->pending_ns ? NULL : wait_state_find(task);

	cpu->saw_switch = false;
	if (thread && thread->since_ns > SINCE_UNKNOWN)
		blocked_end(cpu, thread, task, bpf_ktime_get_ns());
	return blocked_resume(ctx, STACK_FROM_PROBE);
}

SEC("kprobe")
int on_resume_kprobe(void *ctx)
{
	return blocked_resume(ctx, STACK_FROM_CALLER);
}
