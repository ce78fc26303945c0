/*
 * Times each wait for every thread that passes the filter. The includer first defines its
 * `struct thread_state`, with a `struct wait_state wait`.
 */
#pragma once

#include "bpf/lib/kern/thread_state.bpf.h"
#include "bpf/lib/sched/wait_state.bpf.h"
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/stacks/stacks.bpf.h"

/* since_ns of a thread that already slept when the probes were attached. */
#define SINCE_UNKNOWN 1
/* In eighths. */
#define BACKLOG_RING_FILL 2

struct cpu_waits {
	struct cpu_budget budget;
	/* The wait that just ended, until its thread is running and can give its stack. */
	u64 pending_ns, pending_tag;
	bool saw_switch; /* to a followed thread, which has yet to resume */
};

const volatile struct wait_config wait_config;

DEFINE_MAP(cpu_waits, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct cpu_waits, 1, 0);

#define SET_MARKER(ids, text) (*(ids) = (struct task_stack_ids){ .comm = text })

static __always_inline struct wait_state *wait_state_of(struct thread_state *thread)
{
	return thread ? &thread->wait : NULL;
}

/* For hooks that no other part shares. */
#define wait_state_find(task) wait_state_of(thread_state_find(task))
#define wait_state_get(task) wait_state_of(thread_state_get(task))

static __always_inline bool waits_follow(struct task_struct *task)
{
	return filter_accepts(task) &&
	       (filter_config.ids != FILTER_IDS_NONE || !task_is_tracer(task, true));
}

/* 0 for any other state, such as stopped. */
static __always_inline u32 wait_state_letter(u32 state)
{
	if (!state)
		return WAIT_STATE_R;
	if (state & TASK_INTERRUPTIBLE)
		return WAIT_STATE_S;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ? WAIT_STATE_D
										      : 0;
}

static __always_inline bool wait_state_matches(u32 state)
{
	if (!wait_config.state_letters && !wait_config.state_mask)
		return true;
	return wait_state_letter(state) & wait_config.state_letters ||
	       state & wait_config.state_mask;
}

static __always_inline void wait_open(struct wait_state *thread, struct task_struct *task,
				      u64 since_ns, u32 state)
{
	thread->since_ns = since_ns;
	thread->switches = task_switches(task);
	thread->state = state;
	thread->preempted = !state;
}

static __always_inline bool wait_is_open(const struct wait_state *thread, struct task_struct *task)
{
	return thread->since_ns && thread->switches == task_switches(task);
}

/*
 * The part of the thread's wait that lies within the recording, or 0 if the options rule it out.
 * until_ns is 0 for a wait that has not ended, and end_ns for a recording that has not.
 */
static __always_inline u64 wait_weight_to(const struct wait_state *thread, u64 until_ns, u64 end_ns)
{
	u64 start_ns = recording.start_ns, since_ns = thread->since_ns;
	bool length_is_known = until_ns && since_ns != SINCE_UNKNOWN;

	if (!start_ns || !wait_state_matches(thread->state))
		return 0;
	if (!until_ns)
		until_ns = end_ns;
	if (since_ns == SINCE_UNKNOWN)
		since_ns = start_ns;

	/* A wait cut by an edge may be any length above what was seen, so it cannot pass -M. */
	if (until_ns - since_ns < wait_config.min_ns ||
	    (wait_config.max_ns && (!length_is_known || until_ns - since_ns > wait_config.max_ns)))
		return 0;
	if (end_ns && until_ns >= end_ns) {
		if (since_ns <= start_ns && !wait_config.sleepers)
			return 0;
		until_ns = end_ns;
	}
	if (since_ns < start_ns)
		since_ns = start_ns;
	if (since_ns < thread->counted_ns)
		since_ns = thread->counted_ns;
	return until_ns > since_ns ? until_ns - since_ns : 0;
}

static __always_inline u64 wait_weight(const struct wait_state *thread, u64 until_ns)
{
	return wait_weight_to(thread, until_ns, recording.end_ns);
}

static __always_inline u64 wait_tag(struct task_struct *task)
{
	return recording.end_ns ? WAIT_TAG_LATE | (u32)READ_TYPED(task, pid) : 0;
}

static __always_inline u64 wait_draw(struct cpu_waits *cpu, struct wait_state *thread,
				     u64 length_ns, u64 now_ns)
{
	if (wait_config.exact || recording.end_ns)
		return length_ns;
	return budget_weigh(&cpu->budget, &thread->credit, length_ns, now_ns);
}

/* Draws a wait's weight, and notes whether that is an estimate. */
static __always_inline u64 wait_sample(struct cpu_waits *cpu, struct wait_state *thread,
				       u64 length_ns, u64 now_ns)
{
	u64 weight = wait_draw(cpu, thread, length_ns, now_ns);

	if (weight && weight != length_ns)
		loss_add(LOSS_SAMPLED, weight);
	return weight;
}

/* While user space is behind, more walks would only fill the ring and come out truncated. */
static __always_inline void wait_charge(struct cpu_waits *cpu, u64 began_ns)
{
	if (wait_config.exact)
		return;
	budget_charge(&cpu->budget, began_ns);
	if (ring_fill() >= BACKLOG_RING_FILL)
		cpu->budget.paid_until_ns = began_ns + BUDGET_MAX_OVERDRAFT_NS;
}

/* Opens the outgoing thread's wait, unless it has ended. */
static __always_inline bool wait_begin(struct wait_state *thread, struct task_struct *prev,
				       bool preempt, u64 now_ns)
{
	u32 state = preempt ? 0 : task_state(prev);

	if (state & TASK_DEAD)
		return false;
	if (thread->since_ns > SINCE_UNKNOWN && thread->switches + 1 == task_switches(prev) &&
	    is_recording())
		loss_add(LOSS_UNPAIRED, 1);
	wait_open(thread, prev, now_ns, state);
	return true;
}

#include "bpf/lib/sched/sweep.bpf.h"
