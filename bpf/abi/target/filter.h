#pragma once

#include "bpf/abi/target/cgroups.h"

enum task_kind {
	TASKS_ALL,
	TASKS_USER,
	TASKS_KERNEL,
};

/* What the keys of the filter_ids map are. */
enum filter_ids {
	FILTER_IDS_NONE,
	FILTER_IDS_TGID,
	FILTER_IDS_TID,
	FILTER_IDS_COMMAND, /* the kernel's own tgids, of the command and its descendants */
};

struct filter_config {
	__u64 cgroup_id; /* 0 for any */
	struct cgroup_hierarchy cgroup_hierarchy, service_hierarchy;
	__u32 pidns;   /* the inode of the tool's PID namespace, or 0 for the initial one */
	__u32 only_id; /* when there is just one id, which spares the map look-up */
	__u32 own_tgid, file_proxy_tgid; /* the latter is own_tgid if there is none */
	__u32 command_tgid;		 /* joins filter_ids when it calls exec */
	enum filter_ids ids;
	enum task_kind kind;
	bool include_idle;
	bool has_children;   /* the descendants of FILTER_IDS_TGID join them */
	bool has_cgroup_set; /* a task's service key must be in filter_cgroups */
	bool per_service;
	/* The name with its terminator, as words. Old kernels leave junk behind the terminator. */
	__u64 comm[2], comm_mask[2];
};
