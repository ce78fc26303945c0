/* Events of the task that is making a system call. */
#pragma once

#include "bpf/lib/events/event_stack.bpf.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/kern/syscall.bpf.h"

static __always_inline u32 caller_uid(void)
{
	return (u32)bpf_get_current_uid_gid();
}

/* As event_begin(). uid_plus_one is 0 for any user. */
static __always_inline bool caller_event_begin(struct event_head *head, u32 uid_plus_one)
{
	struct task_struct *task = current_task_untyped();

	if (!is_recording() || !filter_accepts_task(task, false) || task_is_tracer(task, false) ||
	    (uid_plus_one && caller_uid() + 1 != uid_plus_one))
		return false;
	event_fill_head(head, task, false);
	return true;
}
