/* Lists the target's processes. User space reads their tasks, so nothing here runs in them. */
#include "bpf/abi/tasks/taskwait.h"
#include "bpf/lib/kern/iterator.bpf.h"
#include "bpf/lib/target/filter.bpf.h"

struct mm_struct___with_code {
	unsigned long exec_vm;
} __attribute__((preserve_access_index));

SEC("iter/task")
int list_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);

	if (!task || !filter_accepts(task) || task_is_tracer(task, true))
		return 0;

	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	/* Until its exec, a child of vfork() sees its parent's tasks. */
	if (!mm || READ_TYPED(task, flags) & (PF_KTHREAD | PF_EXITING) ||
	    mm == BPF_CORE_READ(task, real_parent, mm))
		return 0;

	struct listed_thread thread = {
		.tid = task_tid(task),
		.tgid = task_tgid(task),
		.service = service_key(task),
		.address_space = BPF_CORE_READ(task, group_leader, start_time) +
				 BPF_CORE_READ(task, self_exec_id),
		.code_pages = BPF_CORE_READ((struct mm_struct___with_code *)mm, exec_vm),
	};

	task_comm(BPF_CORE_READ(task, group_leader), thread.comm);
	iterator_write(ctx, &thread, sizeof(thread));
	return 0;
}
