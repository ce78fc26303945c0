/*
 * Whose work a task does. A key stands for one cgroup, takes all 64 bits, and is never used again.
 * session__service() names it, and several keys may have one name. Include filter.bpf.h for this.
 */
#pragma once

#include "bpf/lib/kern/task.bpf.h"

#define MAX_HIERARCHIES 32

/* The address of a css_set's cgroup in a v1 hierarchy, or 0. A named one has no quicker way. */
__noinline u64 cgroup_in_hierarchy(u64 set_address, u32 id, u32 is_near_end)
{
	u64 head = set_address + bpf_core_field_offset(((struct css_set *)0)->cgrp_links);
	u64 node = head;

	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		node = read_kernel_word(node + (is_near_end ? sizeof(void *) : 0));
		if (node == head)
			break;

		struct cgrp_cset_link *link =
			(void *)node -
			bpf_core_field_offset(((struct cgrp_cset_link *)0)->cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if (BPF_CORE_READ(cgroup, root, hierarchy_id) == (int)id)
			return (u64)cgroup;
	}
	return 0;
}

#define task_v1_cgroup(task, hierarchy)                                                            \
	((struct cgroup *)cgroup_in_hierarchy((u64)BPF_CORE_READ(task, cgroups), (hierarchy).id,   \
					      (hierarchy).is_near_end))

/* For an untyped cgroup of any hierarchy. */
static __always_inline u64 cgroup_key(struct cgroup *cgroup)
{
	return CGROUP_KEY(BPF_CORE_READ(cgroup, root, hierarchy_id), BPF_CORE_READ(cgroup, kn, id));
}

/* Never 0. The tool must call session__name_services(). */
static __always_inline u64 service_key_always_of(struct task_struct *task, bool typed)
{
	if (filter_config.service_hierarchy.id) {
		struct cgroup *cgroup = task_v1_cgroup(task, filter_config.service_hierarchy);
		u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (id > CGROUP_ROOT_ID)
			return CGROUP_KEY(filter_config.service_hierarchy.id, id);
	}
	return typed ? READ_TYPED(task, cgroups, dfl_cgrp, kn, id)
		     : BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
}

/* 0, and free, unless --per-service is on. */
static __always_inline u64 service_key_of(struct task_struct *task, bool typed)
{
	return filter_config.per_service ? service_key_always_of(task, typed) : 0;
}

#define service_key(typed_task) service_key_of(typed_task, true)
#define service_key_current()                                                                      \
	(filter_config.per_service ? service_key_always_of(current_task_untyped(), false) : 0)
#define service_key_always(typed_task) service_key_always_of(typed_task, true)

/* For the untyped cgroup that a bio is charged to. Also 0 for a root, which says nothing. */
static __always_inline u64 service_key_of_io(struct cgroup *cgroup)
{
	if (!filter_config.per_service || BPF_CORE_READ(cgroup, kn, id) <= CGROUP_ROOT_ID)
		return 0;
	return cgroup_key(cgroup);
}
