/* Sums the time from a thread's blocking to its wakeup, by the stack that woke it. */
#define WAITS_WAKER
#define THREADS_HAVE_SLOTS
#include "bpf/lib/sched/wait_state.bpf.h"

struct thread_state {
	struct wait_state wait;
	bool was_woken; /* since it last got a CPU, so perhaps before it left that */
};

#include "bpf/lib/sched/wakers.bpf.h"

/* Closes the thread's wait, and returns its weight. */
static __always_inline u64 end_wait(struct cpu_waits *cpu, struct wait_state *thread, u64 now_ns)
{
	u64 length_ns = wait_weight(thread, now_ns);

	thread->since_ns = 0;
	return length_ns ? wait_sample(cpu, thread, length_ns, now_ns) : 0;
}

/* Unlike sched_wakeup, this one always runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct thread_state *state = waits_follow(task) ? thread_state_find(task) : NULL;

	if (!state)
		return 0;

	struct wait_state *thread = &state->wait;

	state->was_woken = true;
	if (thread->preempted || !wait_is_open(thread, task))
		return 0;

	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	u64 now_ns = bpf_ktime_get_ns(), weight = cpu ? end_wait(cpu, thread, now_ns) : 0;

	if (!weight)
		return 0;

	struct weight_message message = { .key.tag = wait_tag(task), .weight = weight };

	message.key.service = service_key(task);
	stack_identify(task, true, &message.key.task);
	if (waker_take(ctx, &message.key.peer))
		stack_count(&message);
	else
		stack_lose(weight);
	wait_charge(cpu, now_ns);
	return 0;
}

static __always_inline void end_without_waker(struct task_struct *next, struct wait_state *thread)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	u64 now_ns = bpf_ktime_get_ns(), weight = cpu ? end_wait(cpu, thread, now_ns) : 0;

	if (!weight)
		return;

	struct weight_message message = { .key.tag = wait_tag(next), .weight = weight };

	message.key.service = service_key(next);
	stack_identify(next, true, &message.key.task);
	if (thread->preempted)
		SET_MARKER(&message.key.peer, "[preempted]");
	else
		SET_MARKER(&message.key.peer, "[unknown]");
	stack_count(&message);
	wait_charge(cpu, now_ns);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	struct wait_state *out = NULL;

	if (waits_follow(prev)) {
		thread_slot_claim(prev);
		out = wait_state_get(prev);
	}
	if (out)
		wait_begin(out, prev, preempt, bpf_ktime_get_ns());

	struct thread_state *in = waits_follow(next) ? thread_state_find(next) : NULL;

	if (!in)
		return 0;
	/* Some kernels run no program at the odd wakeup, and that wait must not vanish. */
	if ((in->wait.preempted || !in->was_woken) && wait_is_open(&in->wait, next))
		end_without_waker(next, &in->wait);
	in->was_woken = false;
	in->wait.since_ns = 0;
	return 0;
}
