#pragma once

#include "bpf/abi/target/cgroups.h"

#define CGROUP_NAME_SIZE 256

/* Where a cgroup is made. A restart makes a new one in the same place. */
struct cgroup_place {
	__u64 parent_key;
	char name[CGROUP_NAME_SIZE]; /* padded with zeroes */
};

struct cgroup_event {
	__u64 key, time_ns;
	bool is_removed;
	bool was_admitted; /* to filter_cgroups, for its parent or its place */
	struct cgroup_place place;
};
