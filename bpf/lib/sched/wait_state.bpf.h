/*
 * What waits.bpf.h keeps for a thread. The includer first defines WAITS_WAKER, if it wants to know
 * who ends a wait, and WAITS_BLOCKED_STACK, if it wants the stack that waited.
 */
#pragma once

#include "bpf/lib/sched/budget.bpf.h"

#include "bpf/abi/sched/waits.h"

struct wait_state {
	u64 since_ns; /* 0 unless a wait is open */
	/* Tells that wait from a later one, if the thread left the filter meanwhile. */
	u64 switches;
	/* How far an open wait has been shown at the end of an interval, and how far counted. */
	u64 offered_ns, counted_ns;
	struct sampling_credit credit;
	u32 state; /* at switch-out */
	bool preempted;
#ifdef WAITS_BLOCKED_STACK
	bool has_blocked_stack;
	struct task_stack_ids blocked;
#endif
#ifdef WAITS_WAKER
	struct task_stack_ids waker;
	u64 woken_ns;		     /* 0 until then */
	u64 expected_ns, sampled_ns; /* the wait's likely length, and the weight drawn for that */
	u64 usual_queueing_ns;
	s64 unweighed_ns;
#endif
};
