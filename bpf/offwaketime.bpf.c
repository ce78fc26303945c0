/* Sums the time that threads spend off the CPU, by the stacks that waited and that woke them. */
#define WAITS_WAKER
#define WAITS_BLOCKED_STACK
#include "bpf/lib/sched/wait_state.bpf.h"

struct thread_state {
	struct wait_state wait;
};

#include "bpf/lib/sched/blocked.bpf.h"
#include "bpf/lib/sched/wakers.bpf.h"

/* Bounds the weight of a wait that looks tiny at its wakeup, and turns out not to be. */
#define MIN_EXPECTED_NS 2000
#define QUEUEING_SMOOTHING 8

/*
 * The waker's stack must be taken or passed over now, but the wait goes on in the run queue. So the
 * draw is on its likely length, and the weight is scaled to the real one afterwards.
 */
static __always_inline void note_waker(void *ctx, struct wait_state *thread)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	u64 now_ns = bpf_ktime_get_ns(), since_ns = thread->since_ns;

	if (!cpu)
		return;
	/* The thread may still be on its way off the CPU. */
	thread->expected_ns = (since_ns && since_ns < now_ns ? now_ns - since_ns : 0) +
			      thread->usual_queueing_ns + MIN_EXPECTED_NS;
	thread->sampled_ns = wait_draw(cpu, thread, thread->expected_ns, now_ns);
	thread->woken_ns = now_ns;
	if (!thread->sampled_ns) {
		SET_MARKER(&thread->waker, "[not sampled]");
		return;
	}
	if (!waker_take(ctx, &thread->waker))
		SET_MARKER(&thread->waker, "[lost]");
	wait_charge(cpu, now_ns);
}

/*
 * Scaling is noisy, and a drawn wait is also longer for the walk in it. Each sample therefore makes
 * up some of the difference between the thread's short waits and the weight given to them so far.
 */
static __always_inline u64 scale_to_length(struct wait_state *thread, u64 length_ns)
{
	thread->unweighed_ns += (s64)length_ns;
	if (!thread->sampled_ns || !length_ns)
		return 0;

	s64 scaled = (s64)(thread->sampled_ns * length_ns / thread->expected_ns);
	s64 weight = thread->unweighed_ns;

	if (weight > scaled * 2)
		weight = scaled * 2;
	if (weight < scaled >> 2)
		weight = scaled >> 2;
	thread->unweighed_ns -= weight;
	loss_add(LOSS_SAMPLED, weight);
	return weight;
}

static __always_inline u64 blocked_weigh(struct cpu_waits *cpu, struct wait_state *thread,
					 u64 length_ns, u64 now_ns)
{
	u64 woken_ns = thread->woken_ns;

	thread->woken_ns = 0;
	if (thread->preempted || !woken_ns) {
		if (thread->preempted)
			SET_MARKER(&thread->waker, "[preempted]");
		else
			SET_MARKER(&thread->waker, "[unknown]");
		if (!length_ns)
			return 0;
		/* These share the others' gaps, so they must share what is owed too. */
		thread->expected_ns = length_ns;
		thread->sampled_ns = wait_draw(cpu, thread, length_ns, now_ns);
	} else {
		u64 queueing_ns = now_ns > woken_ns ? now_ns - woken_ns : 0;

		thread->usual_queueing_ns += queueing_ns / QUEUEING_SMOOTHING -
					     thread->usual_queueing_ns / QUEUEING_SMOOTHING;
	}
	if (thread->sampled_ns == thread->expected_ns || length_ns >= BUDGET_MAX_THRESHOLD_NS ||
	    recording.end_ns)
		return length_ns;
	return scale_to_length(thread, length_ns);
}

static __always_inline void blocked_add_waker(const struct wait_state *thread,
					      struct stack_key *key)
{
	key->peer = thread->waker;
}

/* Unlike sched_wakeup, this one always runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct wait_state *thread = waits_follow(task) ? wait_state_get(task) : NULL;

	if (thread && wait_state_matches(task_state(task)))
		note_waker(ctx, thread);
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	bool follows_prev = waits_follow(prev), follows_next = waits_follow(next);

	if (!follows_prev && !follows_next)
		return 0;

	struct thread_state *out = follows_prev ? thread_state_get(prev) : NULL;
	struct thread_state *in = follows_next ? thread_state_find(next) : NULL;

	return blocked_switch(ctx, preempt, prev, wait_state_of(out), next, wait_state_of(in));
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
	struct wait_state *thread = blocked_begin_new(task);

	if (thread)
		note_waker(ctx, thread);
	return 0;
}
