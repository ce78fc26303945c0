/* Sends each wait as an event, for libtrace/sched/slow_waits.c. */
#pragma once

#include "bpf/abi/sched/slow_waits.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/sched/waits.bpf.h"

/* The wait that just ended on this CPU, until its stack is known. */
DEFINE_MAP(ended_wait, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct slow_wait, 1, 0);

/* False if too little of the wait lies within the recording. */
static __always_inline bool slow_wait_prepare(const struct wait_state *thread,
					      struct task_struct *task, u64 duration_ns, u64 now_ns)
{
	struct slow_wait *wait = array_at(&ended_wait, 0);
	u64 end_ns = recording.end_ns;

	if (!wait || duration_ns < wait_config.min_ns)
		return false;
	event_fill_head(&wait->head, task, true);
	wait->is_open = end_ns && now_ns >= end_ns;
	wait->head.time_ns = wait->is_open ? end_ns : now_ns;
	wait->duration_ns = duration_ns;
	wait->kernel_tid = READ_TYPED(task, pid);
	wait->state_letter = wait_state_letter(thread->state);
	wait->began_before = thread->since_ns < recording.start_ns;
	return true;
}

static __always_inline void slow_wait_send(const struct task_stack_ids *stacks)
{
	struct slow_wait *wait = array_at(&ended_wait, 0);

	if (!wait)
		return;
	wait->lacks_stack = !stacks;
	wait->kernel_stack = stacks ? stacks->kernel : 0;
	wait->user_stack = stacks ? stacks->user : 0;
	event_send(wait, sizeof(*wait));
}
