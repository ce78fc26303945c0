/*
 * Times each wait for a CPU, from a wakeup or a preemption to the switch. The scheduler's accounts
 * would be cheaper, but they give 0 for a wakeup that preempts at once, leave out a thread that is
 * preempted on its way to sleep, and can take in a whole sleep. They only fill in for events at
 * which the kernel ran no program.
 */
#pragma once

#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/kern/iterator.bpf.h"
#include "bpf/lib/sched/blame.bpf.h"
#include "bpf/lib/sched/sched_accounts.bpf.h"

/* A thread waits once before each of its turns on a CPU, so both are numbered alike, from 1. */
struct thread_state {
	u64 turn;      /* the first whose wait is not yet recorded; 0 if unknown */
	u64 queued_ns; /* when that wait began, or 0 */
	/* The scheduler's totals before it. */
	u64 ran_ns, run_delay_ns, arrivals;
	bool sleep_is_booked; /* as a wait: see sleeper_lingers() */
	struct blame_wait blame;
};

#define THREADS_HAVE_SLOTS
#include "bpf/lib/kern/thread_state.bpf.h"

const volatile bool has_accounts;

/*
 * The includer's, for a typed task. `blame` is NULL, and end_ns is 0, for a wait that only the
 * accounts knew of. With `is_switching`, the running task is giving way to this one now.
 */
static __always_inline void wait_ended(struct task_struct *task, u64 ns,
				       const struct blame_wait *blame, u64 end_ns,
				       bool is_switching);

/* The turn that a thread is in, or else its next. */
static __always_inline u64 turn_of(struct task_struct *task)
{
	return task_switches(task) + 1;
}

static __always_inline void expect_turn(struct thread_state *state, struct task_struct *task,
					u64 turn)
{
	state->turn = turn;
	state->queued_ns = 0;
	blame_forget(&state->blame, task);
	state->ran_ns = READ_TYPED(task, se.sum_exec_runtime);
	if (!has_accounts)
		return;
	state->run_delay_ns = READ_TYPED(task, sched_info.run_delay);
	state->arrivals = READ_TYPED(task, sched_info.pcount);
	state->sleep_is_booked = false;
}

static __always_inline void begin_wait(struct thread_state *state, struct task_struct *task,
				       u64 now_ns)
{
	state->queued_ns = now_ns;
	blame_begin(&state->blame, task, now_ns);
}

/* Whether the accounts have grown by just so many waits, and by no sleep. */
static __always_inline bool accounts_hold(const struct thread_state *state,
					  struct task_struct *task, u64 waits)
{
	return has_accounts && READ_TYPED(task, sched_info.pcount) - state->arrivals == waits &&
	       !state->sleep_is_booked;
}

/* The length of the turn that is ending. CPU time leaves out what the hypervisor took. */
static __always_inline u64 turn_length(const struct thread_state *state, struct task_struct *task)
{
	if (has_accounts && READ_TYPED(task, sched_info.pcount) != state->arrivals)
		return queue_clock(task) - READ_TYPED(task, sched_info.last_arrival);
	return READ_TYPED(task, se.sum_exec_runtime) - state->ran_ns;
}

/* As state->turn. A fresh state's zeroes are also the true totals at a thread's birth. */
static __always_inline u64 first_unrecorded(const struct thread_state *state,
					    struct task_struct *task)
{
	return state->turn
		       ?: !filter_can_be_left() &&
				  READ_TYPED(task, start_time) > recording.start_ns;
}

/* Settles the waits before `turn` whose end was not seen. left_ns is 0 but at a switch-out. */
static __always_inline void catch_up(const struct thread_state *state, struct task_struct *task,
				     u64 turn, u64 left_ns)
{
	u64 first = first_unrecorded(state, task);

	if (!first || first >= turn || !is_recording())
		return;

	u64 missed = turn - first;

	if (missed == 1 && state->queued_ns && left_ns) {
		u64 end_ns = left_ns - turn_length(state, task);

		wait_ended(task, end_ns - state->queued_ns, &state->blame, end_ns, false);
	} else if (missed == 1 && accounts_hold(state, task, 1)) {
		wait_ended(task, READ_TYPED(task, sched_info.run_delay) - state->run_delay_ns, NULL,
			   0, false);
	} else {
		loss_add(LOSS_UNPAIRED, missed);
	}
}

static __always_inline void leave_cpu(struct task_struct *task, bool preempt, u64 now_ns)
{
	thread_slot_claim(task);

	struct thread_state *state = thread_state_create(task, NULL);
	u64 turn = turn_of(task);

	if (!state)
		return;
	catch_up(state, task, turn, now_ns);
	expect_turn(state, task, turn);
	if (preempt || !task_state(task))
		begin_wait(state, task, now_ns);
}

/* For a wait that is ending, and whose start was not seen. */
static __always_inline void record_from_accounts(const struct thread_state *state,
						 struct task_struct *task, u64 turn)
{
	u64 first = turn == 1 ? 1 : first_unrecorded(state, task);

	if (!first || first > turn) /* it began outside the filter */
		return;
	if (!accounts_hold(state, task, turn - first) || !READ_TYPED(task, sched_info.last_queued))
		loss_add(LOSS_UNPAIRED, 1);
	else if (first == turn) /* the total has the parts spent in other CPUs' queues */
		wait_ended(task, queued_so_far(task) - state->run_delay_ns, NULL, 0, true);
	else
		wait_ended(task, unbooked_wait(task, queue_clock(task)), NULL, 0, true);
}

static __always_inline void reach_cpu(struct task_struct *task, u64 now_ns)
{
	struct thread_state *state = thread_state_create(task, NULL);
	u64 turn = turn_of(task);

	if (!state) {
		if (is_recording())
			loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	catch_up(state, task, turn, 0);
	if (is_recording() && state->turn == turn && state->queued_ns)
		wait_ended(task, now_ns - state->queued_ns, &state->blame, now_ns, true);
	else if (is_recording())
		record_from_accounts(state, task, turn);
	expect_turn(state, task, turn + 1);
	/* The scheduler books this wait just after the tracepoint. */
	if (has_accounts && READ_TYPED(task, sched_info.last_queued)) {
		state->run_delay_ns = queued_so_far(task);
		state->arrivals++;
	}
}

/* Its waits outside the filter are not to be taken for missed ones, should it come back. */
static __always_inline void forget(struct task_struct *task)
{
	struct thread_state *state = thread_state_find(task);

	if (!state)
		return;
	blame_forget(&state->blame, task);
	*state = (struct thread_state){};
}

/* How long the task had been waiting when recording ended. The hooks leave each state as it was. */
static __always_inline u64 open_wait_ns(struct task_struct *task)
{
	const struct thread_state *state = thread_state_find(task);

	if (!state || !state->queued_ns || state->queued_ns >= recording.end_ns)
		return 0;

	u64 ns = recording.end_ns - state->queued_ns;
	bool has_run = task_is_on_cpu(task) || turn_of(task) != state->turn;

	/* That turn may have begun earlier, unseen. */
	if (has_run && has_accounts) {
		u64 booked_ns = READ_TYPED(task, sched_info.run_delay) - state->run_delay_ns;

		return booked_ns < ns ? booked_ns : ns;
	}
	return ns;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	if (recording.end_ns) /* see open_wait_ns() */
		return 0;

	bool follows_prev = filter_accepts(prev), follows_next = filter_accepts(next);
	u64 now_ns = KEEPS_HISTORY || follows_prev || follows_next ? bpf_ktime_get_ns() : 0;

	if (KEEPS_HISTORY)
		history_note(bpf_get_smp_processor_id(), prev, next, now_ns, has_accounts);
	if (follows_prev)
		leave_cpu(prev, preempt, now_ns);
	else if (filter_can_be_left())
		forget(prev);
	if (follows_next)
		reach_cpu(next, now_ns);
	return 0;
}

static __always_inline int wake(struct task_struct *task)
{
	/* A wakeup can also reach a thread that still runs, or that already waits. */
	if (recording.end_ns || !filter_accepts(task) || task_is_on_cpu(task))
		return 0;

	struct thread_state *state = thread_state_create(task, NULL);
	u64 turn = turn_of(task);

	if (!state)
		return 0;
	if (state->turn != turn) {
		catch_up(state, task, turn, 0);
		expect_turn(state, task, turn);
	}
	if (!state->queued_ns)
		begin_wait(state, task, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	return wake(task);
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
	return wake(task);
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_move, struct task_struct *task, int cpu)
{
	bool lingers = sleeper_lingers(task);
	bool may_wait = KEEPS_HISTORY && !(task_state(task) & TASK_WAKING);
	struct thread_state *state = lingers || may_wait ? thread_state_find(task) : NULL;

	if (state && lingers)
		state->sleep_is_booked = true;
	else if (state && may_wait && state->queued_ns && state->turn == turn_of(task))
		blame_move(&state->blame, task, cpu, has_accounts);
	return 0;
}

/* Runs once at the start, for the threads that the programs above have not met yet. */
SEC("iter/task")
int meet_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = iterator_task(context);
	struct thread_state first = {};

	if (!task || !filter_accepts(task))
		return 0;

	bool is_on_cpu = task_is_on_cpu(task);
	u64 stamp_ns = has_accounts ? READ_TYPED(task, sched_info.last_queued) : 0;

	expect_turn(&first, task, turn_of(task) + is_on_cpu);
	if (!is_on_cpu && task_is_runnable(task)) {
		begin_wait(&first, task, bpf_ktime_get_ns());
		if (stamp_ns && !sleepers_can_linger())
			first.queued_ns -= queue_clock(task) - stamp_ns;
	} else {
		first.sleep_is_booked = stamp_ns && !is_on_cpu;
	}
	thread_state_create(task, &first);
	return 0;
}
