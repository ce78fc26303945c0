/* An event for each process, or each thread, that ends. */
#include "bpf/abi/sched/exitsnoop.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/kern/exit.bpf.h"

const volatile bool per_thread, only_failed;

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct *task)
{
	struct task_struct *subject = per_thread ? task : READ_TYPED(task, group_leader);
	struct exit_event event = {};

	if (!event_begin(&event.head, task) || (!per_thread && !exit_ends_process(task)))
		return 0;
	if (subject != task)
		event_fill_head(&event.head, subject, false);
	event.age_ns = event.head.time_ns - BPF_CORE_READ(subject, start_time);
	event.parent_tgid = task_tgid_of(BPF_CORE_READ(task, real_parent), false);
	event.status = exit_status(task, !per_thread);
	if (event.status || !only_failed)
		event_send(&event, sizeof(event));
	return 0;
}
