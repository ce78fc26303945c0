/* The traps cannot be sampled away, so once calls outrun their budget the probes have to go. */
#pragma once

#include "bpf/lib/leak/owners.bpf.h"

#define CALL_CHARGE_NS (1000000000 / BUDGET_CALLS_PER_S)
/* A long trace has more to lose to a burst, so its overdraft grows by this part of its age. */
#define AGE_PARTS 32
#define MAX_EARNED_NS 8000000000
/* A call's charge covers an ordinary walk. One through deep stacks can take ten times the traps. */
#define COVERED_WALK_NS 20000
#define MAX_CHARGED_WALK_NS 100000 /* what takes longer may have been preempted */
#define BUDGET_CPU_PARTS 10
#define CALL_WINDOW_NS 100000000
/* The kernel may book a sleep as a wait, so no single one is to end the trace. */
#define MAX_STARVED_NS 500000000

/* Wakes the thread that takes the probes out. */
DEFINE_RING(budget_alarm, 1 << 16);

static u64 last_starved_ns;

static __always_inline bool tracks_calls(void)
{
	return is_recording() && !block_state.over_budget_ns;
}

/*
 * A thread that is short of CPU, under a quota or on a busy host, makes few calls a second however
 * much they slow it. If it hardly sleeps, and its calls pass the budget of the time that it did
 * run, then its waits earn nothing. Returns such time, once a window, and once for all threads.
 */
static __noinline u64 budget_starved_ns(u64 now_ns)
{
	struct task_struct *task = current_task_untyped();
	struct thread_state *thread = thread_state_create(thread_current(), NULL);

	if (!thread || !bpf_core_field_exists(task->sched_info.run_delay))
		return 0;

	struct call_window *window = &thread->window;
	u64 length_ns = now_ns - window->start_ns;

	window->charged_ns += CALL_CHARGE_NS;
	if (length_ns < CALL_WINDOW_NS)
		return 0;

	u64 ran_ns = BPF_CORE_READ(task, se.sum_exec_runtime) - window->ran_ns;
	u64 queued_ns = BPF_CORE_READ(task, sched_info.run_delay) - window->queued_ns;
	bool is_slowed = ran_ns + queued_ns > length_ns / 4 * 3 && window->charged_ns > ran_ns;

	*window = (struct call_window){ now_ns, window->ran_ns + ran_ns,
					window->queued_ns + queued_ns, 0 };
	if (!is_slowed || now_ns < last_starved_ns)
		return 0;
	if (queued_ns > now_ns - last_starved_ns)
		queued_ns = now_ns - last_starved_ns;
	last_starved_ns = now_ns;
	return queued_ns < MAX_STARVED_NS ? queued_ns : MAX_STARVED_NS;
}

/* The next call finds out whether that was too much. */
static __always_inline void budget_charge_walk(struct thread_state *thread)
{
	s64 extra_ns = bpf_ktime_get_ns() - thread->call.start_ns - COVERED_WALK_NS;

	if (extra_ns <= 0)
		return;
	if (extra_ns > MAX_CHARGED_WALK_NS)
		extra_ns = MAX_CHARGED_WALK_NS;
	thread->window.charged_ns += extra_ns * BUDGET_CPU_PARTS;
	__sync_fetch_and_add(&block_state.spent_until_ns, extra_ns * BUDGET_CPU_PARTS);
}

/* Calls are charged before the trace begins too, which measures their rate. */
static __noinline void budget_charge_call(void)
{
	if (!block_config.has_budget || block_state.over_budget_ns || recording.end_ns)
		return;

	u64 start_ns = recording.start_ns, now_ns = bpf_ktime_get_ns();
	u64 earned_ns = start_ns && start_ns < now_ns ? (now_ns - start_ns) / AGE_PARTS : 0;
	u64 starved_ns = budget_starved_ns(now_ns);

	if (starved_ns)
		__sync_fetch_and_add(&block_state.spent_until_ns, starved_ns);
	if (block_state.spent_until_ns < now_ns)
		block_state.spent_until_ns = now_ns;
	__sync_fetch_and_add(&block_state.spent_until_ns, CALL_CHARGE_NS);
	if (block_state.spent_until_ns <=
	    now_ns + block_config.overdraft_ns +
		    (earned_ns < MAX_EARNED_NS ? earned_ns : MAX_EARNED_NS))
		return;
	block_state.over_budget_ns = now_ns;
	bpf_ringbuf_output(&budget_alarm, &now_ns, sizeof(now_ns), BPF_RB_FORCE_WAKEUP);
}
