#pragma once

#include "bpf/abi/types.h"

#define CGROUP_ROOT_ID 1
/* Each hierarchy numbers its cgroups apart. In v2, a key is the id. */
#define CGROUP_KEY(hierarchy_id, id) ((__u64)(hierarchy_id) << 48 | (id))
#define CGROUP_KEY_HIERARCHY(key) ((__u32)((key) >> 48))

struct cgroup_hierarchy {
	__u32 id;	  /* 0 for v2 */
	bool is_near_end; /* of a task's list of cgroups, which is then read backwards */
};
