/* What the sched_process_exit tracepoint, which fires for each thread, says of a process. */
#pragma once

#include "bpf/lib/kern/task.bpf.h"

#define EEXIST 17

struct process_id {
	u64 tgid, start_ns;
};

DEFINE_MAP(ended_processes, BPF_MAP_TYPE_LRU_HASH, struct process_id, bool, 4096, 0);

/* True once for each process, though threads that exit together can all find none left alive. */
static __always_inline bool exit_ends_process(struct task_struct *task)
{
	struct process_id id = { READ_TYPED(task, tgid),
				 READ_TYPED(task, group_leader, start_time) };
	bool has_ended = true;

	if (READ_TYPED(task, signal, live.counter))
		return false;
	if (READ_TYPED(task, signal, nr_threads) == 1)
		return !bpf_map_lookup_elem(&ended_processes, &id);
	return (int)bpf_map_update_elem(&ended_processes, &id, &has_ended, BPF_NOEXIST) != -EEXIST;
}

/* As wait() gives it. On old kernels, a kernel thread has its function's result in that place. */
static __always_inline u32 exit_status(struct task_struct *task, bool of_process)
{
	if (READ_TYPED(task, flags) & PF_KTHREAD)
		return 0;
	if (!of_process)
		return READ_TYPED(task, exit_code);
	if (READ_TYPED(task, signal, flags) & SIGNAL_GROUP_EXIT)
		return READ_TYPED(task, signal, group_exit_code);
	return READ_TYPED(task, group_leader, exit_code);
}
