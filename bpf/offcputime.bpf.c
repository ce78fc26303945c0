/* Sums the time that threads spend off the CPU, by the stack that waited. */
#include "bpf/lib/sched/blocked.bpf.h"

/* With --wall, the CPU time that one timer sample stands for. */
const volatile __u64 sample_period_ns;

static __always_inline u64 blocked_weigh(struct cpu_waits *cpu, struct thread_state *thread,
					 u64 length_ns, u64 now_ns)
{
	if (!length_ns || wait_config.stacks_at_switch_out)
		return length_ns;
	return wait_sample(cpu, thread, length_ns, now_ns);
}

static __always_inline void blocked_add_waker(const struct thread_state *thread,
					      struct stack_key *key)
{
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
	if (is_recording() && filter_accepts_current() &&
	    !task_is_tracer(current_task_untyped(), false))
		stack_record(ctx, STACK_FROM_INTERRUPT, sample_period_ns, 0);
	return 0;
}
