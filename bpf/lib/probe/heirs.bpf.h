/* The processes that have copies of a target's breakpoints, for libtrace/probe/follow/heirs.c. */
#pragma once

#include "bpf/lib/target/filter.bpf.h"

/* By the kernel's tgid. User space sizes it. */
DEFINE_MAP(heirs, BPF_MAP_TYPE_HASH, u32, bool, 1, 0);

SEC("tp_btf/sched_process_fork")
int BPF_PROG(heirs_on_fork, struct task_struct *parent, struct task_struct *child)
{
	u32 parent_tgid = READ_TYPED(parent, tgid), tgid = READ_TYPED(child, tgid);
	bool present = true;

	if (BPF_CORE_READ(parent, mm) != BPF_CORE_READ(child, mm) &&
	    (filter_accepts_ids(parent, true) || bpf_map_lookup_elem(&heirs, &parent_tgid)))
		bpf_map_update_elem(&heirs, &tgid, &present, BPF_ANY);
	return 0;
}

static __always_inline int heirs_forget(struct task_struct *task)
{
	u32 tid = READ_TYPED(task, pid);

	bpf_map_delete_elem(&heirs, &tid);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(heirs_on_exec, struct task_struct *task)
{
	return heirs_forget(task);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(heirs_on_exit, struct task_struct *task)
{
	return heirs_forget(task);
}
