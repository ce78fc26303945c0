/*
 * Whose work a task does. A key stands for one cgroup, takes all 64 bits, and is never used again.
 * session__service() names it, and several keys may have one name. Include filter.bpf.h for this.
 */
#pragma once

#include "bpf/lib/kern/task.bpf.h"

#define MAX_HIERARCHIES 32
#define V1_MEMO_BITS 6

/*
 * What was last found out about a css_set, since v1 takes many slow reads. A set's cgroups never
 * change, and its address is not used again until RCU has freed it, so a memo is good for the
 * present jiffy. The seal also fails if one program interrupted another's writing.
 */
struct v1_memo {
	u64 answer, seal;
};

DEFINE_MAP(v1_memos, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct v1_memo, 1 << V1_MEMO_BITS, 0);

/* The value of `find`, which is never 0. A question is a set's address, plus a number below 8. */
#define V1_REMEMBER(question, find)                                                                \
	({                                                                                         \
		u64 stamp_ = (question)*0x9e3779b97f4a7c15ULL;                                     \
		volatile struct v1_memo *memo_ =                                                   \
			array_at(&v1_memos, stamp_ >> (64 - V1_MEMO_BITS));                        \
		u64 answer_ = memo_ ? memo_->answer : 0;                                           \
                                                                                                   \
		stamp_ += bpf_jiffies64() * 0xc2b2ae3d27d4eb4fULL;                                 \
		if (memo_ && (!answer_ || memo_->seal != (stamp_ ^ answer_))) {                    \
			memo_->answer = answer_ = (find);                                          \
			memo_->seal = stamp_ ^ answer_;                                            \
		}                                                                                  \
		answer_;                                                                           \
	})

/* A css_set's cgroup in a v1 hierarchy, or NULL. A named one has no quicker way. */
static __always_inline struct cgroup *v1_cgroup(u64 set, const volatile struct cgroup_hierarchy *in)
{
	u64 head = set + bpf_core_field_offset(((struct css_set *)0)->cgrp_links);
	u64 node = head;

	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		node = read_kernel_word(node + (in->is_near_end ? sizeof(void *) : 0));
		if (node == head)
			break;

		struct cgrp_cset_link *link =
			(void *)node -
			bpf_core_field_offset(((struct cgrp_cset_link *)0)->cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if (BPF_CORE_READ(cgroup, root, hierarchy_id) == (int)in->id)
			return cgroup;
	}
	return NULL;
}

static __always_inline u64 find_v1_service_key(u64 set)
{
	struct cgroup *cgroup = v1_cgroup(set, &filter_config.service_hierarchy);
	u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (id > CGROUP_ROOT_ID)
		return CGROUP_KEY(filter_config.service_hierarchy.id, id);
	return BPF_CORE_READ((struct css_set *)set, dfl_cgrp, kn, id);
}

__noinline u64 v1_service_key(u64 set)
{
	return filter_config.service_hierarchy.id ? V1_REMEMBER(set, find_v1_service_key(set)) : 0;
}

/* For an untyped cgroup of any hierarchy. */
static __always_inline u64 cgroup_key(struct cgroup *cgroup)
{
	return CGROUP_KEY(BPF_CORE_READ(cgroup, root, hierarchy_id), BPF_CORE_READ(cgroup, kn, id));
}

/* Never 0. The tool must call session__name_services(). */
static __always_inline u64 service_key_always_of(struct task_struct *task, bool typed)
{
	if (filter_config.service_hierarchy.id)
		return v1_service_key((u64)BPF_CORE_READ(task, cgroups));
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
