/* Sums the time that threads spend off the CPU, by the stack that waited. */
#define WAITS_BLOCKED_STACK
#define THREADS_HAVE_SLOTS
#define WAITS_AS_EVENTS
#include "bpf/lib/sched/wait_state.bpf.h"

struct thread_state {
	struct wait_state wait;
};

#include "bpf/lib/sched/blocked.bpf.h"

/* With --wall, the CPU time that one timer sample stands for. */
const volatile __u64 sample_period_ns;

static __always_inline u64 blocked_weigh(struct cpu_waits *cpu, struct wait_state *thread,
					 u64 length_ns, u64 now_ns)
{
	if (!length_ns || wait_config.stacks_at_switch_out)
		return length_ns;
	return wait_sample(cpu, thread, length_ns, now_ns);
}

static __always_inline void blocked_add_waker(const struct wait_state *thread,
					      struct stack_key *key)
{
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	bool follows_prev = waits_follow(prev), follows_next = waits_follow(next);

	if (!follows_prev && !follows_next)
		return 0;
	if (follows_prev)
		thread_slot_claim(prev);

	struct thread_state *out = follows_prev ? thread_state_get(prev) : NULL;
	struct thread_state *in = follows_next ? thread_state_find(next) : NULL;

	return blocked_switch(ctx, preempt, prev, wait_state_of(out), next, wait_state_of(in));
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
	blocked_begin_new(task);
	return 0;
}

SEC("perf_event")
int on_sample(void *ctx)
{
	u64 tag = 0;

	if (!is_recording() || !filter_accepts_current() ||
	    task_is_tracer(current_task_untyped(), false))
		return 0;
	if (wait_config.tags_time) {
		u64 slot = (bpf_ktime_get_ns() - recording.start_ns) / TIME_TAG_SLOT_NS;

		tag = TIME_TAG(TIME_TAG_FIRST_SLOT + slot, bpf_get_smp_processor_id());
	}
	stack_record(ctx, STACK_FROM_INTERRUPT, sample_period_ns, tag);
	return 0;
}
