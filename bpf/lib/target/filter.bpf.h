/* The user's choice of tasks. A test is always of the task given, not of the one that runs. */
#pragma once

#include "bpf/lib/kern/loss.bpf.h"
#include "bpf/lib/target/service.bpf.h"

#define MAX_CGROUP_DEPTH 32

/* Marks the kernel's tgid of a child, whose value is then its tgid in the tool's namespace. */
#define FILTER_ALIAS (1U << 31)

/* The session sizes it. */
DEFINE_MAP(filter_ids, BPF_MAP_TYPE_HASH, u32, u32, 1, 0);
/* The keys of a named target's cgroups, and of all below them. It is cgroup_watch.bpf.c's map. */
DEFINE_MAP(filter_cgroups, BPF_MAP_TYPE_HASH, u64, u8, 1, 0);

static __always_inline bool filter_has_id(u32 id)
{
	if (filter_config.only_id)
		return id == filter_config.only_id;
	return bpf_map_lookup_elem(&filter_ids, &id);
}

static __always_inline bool filter_accepts_ids(struct task_struct *task, bool typed)
{
	switch (filter_config.ids) {
	case FILTER_IDS_TGID:
		return filter_has_id(task_tgid_of(task, typed));
	case FILTER_IDS_TID:
		return filter_has_id(task_tid_of(task, typed));
	case FILTER_IDS_COMMAND:
		return filter_has_id(READ_FIELD(typed, task, tgid));
	default:
		return filter_config.include_idle || READ_FIELD(typed, task, pid);
	}
}

static __always_inline bool filter_is_in_cgroup(struct cgroup *cgroup, bool typed)
{
	for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
		struct kernfs_node *node = READ_FIELD(typed, cgroup, kn);
		struct cgroup_subsys_state *parent = READ_FIELD(typed, cgroup, self.parent);

		if (READ_FIELD(typed, node, id) == filter_config.cgroup_id)
			return true;
		if (!parent)
			break;
		cgroup = READ_FIELD(typed, parent, cgroup);
	}
	return false;
}

static __always_inline bool filter_is_in_v1_cgroup(u64 set)
{
	return filter_is_in_cgroup(v1_cgroup(set, &filter_config.cgroup_hierarchy), false);
}

__noinline int filter_accepts_v1_set(u64 set)
{
	return filter_config.cgroup_hierarchy.id &&
	       V1_REMEMBER(set + 1, 1 + filter_is_in_v1_cgroup(set)) > 1;
}

static __always_inline bool filter_tests_cgroups(void)
{
	return filter_config.cgroup_id || filter_config.has_cgroup_set;
}

static __always_inline bool filter_accepts_cgroups_of(struct task_struct *task, bool typed)
{
	if (filter_config.has_cgroup_set) {
		u64 key = service_key_always_of(task, typed);

		return bpf_map_lookup_elem(&filter_cgroups, &key);
	}
	if (!filter_config.cgroup_id)
		return true;
	if (filter_config.cgroup_hierarchy.id)
		return filter_accepts_v1_set((u64)BPF_CORE_READ(task, cgroups));

	struct css_set *cgroups = READ_FIELD(typed, task, cgroups);

	return filter_is_in_cgroup(READ_FIELD(typed, cgroups, dfl_cgrp), typed);
}

/* For an untyped cgroup of any hierarchy, such as the one that a bio is charged to. */
static __always_inline bool filter_accepts_cgroup(struct cgroup *cgroup)
{
	u64 key = cgroup_key(cgroup);

	if (filter_config.has_cgroup_set)
		return bpf_map_lookup_elem(&filter_cgroups, &key);
	return CGROUP_KEY_HIERARCHY(key) == filter_config.cgroup_hierarchy.id &&
	       filter_is_in_cgroup(cgroup, false);
}

static __always_inline bool filter_has_comm(struct task_struct *task)
{
	u64 comm[2];

	bpf_core_read(comm, sizeof(comm), &task->comm);
	return (comm[0] & filter_config.comm_mask[0]) == filter_config.comm[0] &&
	       (comm[1] & filter_config.comm_mask[1]) == filter_config.comm[1];
}

static __always_inline bool filter_accepts_task(struct task_struct *task, bool typed)
{
	if (!filter_accepts_ids(task, typed))
		return false;
	if (filter_config.kind != TASKS_ALL &&
	    !!(READ_FIELD(typed, task, flags) & PF_KTHREAD) != (filter_config.kind == TASKS_KERNEL))
		return false;
	if (filter_config.comm_mask[0] && !filter_has_comm(task) &&
	    !filter_has_comm(READ_FIELD(typed, task, group_leader)))
		return false;
	return filter_accepts_cgroups_of(task, typed);
}

/* Whether a thread that passes now may fail later, or the other way round. */
static __always_inline bool filter_can_be_left(void)
{
	return filter_tests_cgroups() || filter_config.comm_mask[0];
}

#define filter_accepts(typed_task) filter_accepts_task(typed_task, true)
#define filter_accepts_current() filter_accepts_task(current_task(), current_is_typed())

/* The programs below follow descendants, and are loaded only for a command or --children. */

static __always_inline void filter_follow(u32 id, u32 value)
{
	if (bpf_map_update_elem(&filter_ids, &id, &value, BPF_ANY))
		loss_add(LOSS_CHILDREN, 1);
}

static __always_inline bool filter_needs_aliases(void)
{
	return filter_config.has_children && filter_config.pidns;
}

static __always_inline u32 filter_id_of(struct task_struct *task)
{
	return filter_needs_aliases() ? task_tgid(task) : (u32)READ_TYPED(task, tgid);
}

/* Until its exec, the command's process still runs the tracer's code. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(filter_on_exec, struct task_struct *task)
{
	if (task_tgid(task) == filter_config.command_tgid)
		filter_follow(READ_TYPED(task, tgid), 0);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(filter_on_fork, struct task_struct *parent, struct task_struct *child)
{
	if (READ_TYPED(child, pid) != READ_TYPED(child, tgid))
		return 0;

	u32 id = filter_id_of(child);

	if (filter_has_id(filter_id_of(parent))) {
		filter_follow(id, 0);
		if (filter_needs_aliases())
			filter_follow(FILTER_ALIAS | READ_TYPED(child, tgid), id);
	} else if (filter_has_id(id)) { /* a stranger reuses the number */
		bpf_map_delete_elem(&filter_ids, &id);
	}
	return 0;
}

/* Not at exit: a process's last work, such as freeing its memory, comes after that. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(filter_on_free, struct task_struct *task)
{
	u32 id = READ_TYPED(task, tgid);

	if (READ_TYPED(task, pid) != READ_TYPED(task, tgid) ||
	    READ_TYPED(task, signal, live.counter))
		return 0;
	/* By now it has no number in any namespace. */
	if (filter_needs_aliases()) {
		id |= FILTER_ALIAS;

		const u32 *own_id = bpf_map_lookup_elem(&filter_ids, &id);

		if (own_id)
			bpf_map_delete_elem(&filter_ids, own_id);
	}
	bpf_map_delete_elem(&filter_ids, &id);
	return 0;
}
