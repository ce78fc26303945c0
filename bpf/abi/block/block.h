#pragma once

#include "bpf/abi/types.h"

#define DISK_NAME_SIZE 32

/* Numbers that move between kernels, read from BTF. */
struct block_abi {
	__u32 preflush_flag, fua_flag;
	__u32 named_flags; /* the operation and the flags that BCC has names for */
	__u32 flush_op;
	/* Where BTF names it, a request without this flag has the start time of an earlier one. */
	__u32 accounted_flag;
	/* Where each tracepoint has its request or bio. Before Linux 5.11 others came first. */
	__u32 issue_argument, requeue_argument, getrq_argument, merge_argument;
	__u32 insert_argument, queue_argument;
};

/* One disk, or one partition's sectors. All zeroes is every disk. */
struct block_target {
	__u64 first_sector, sector_count;
	__u32 device; /* the whole disk's, as the kernel packs it */
	/*
	 * NVMe's paths have no numbers in sysfs, and come and go, so they are known by name. With
	 * path_at, the name is a namespace's, and each of its paths has "c" and a number there.
	 */
	char name[DISK_NAME_SIZE];
	__u32 path_at;
	bool takes_bios;    /* it makes no requests */
	bool hands_on_bios; /* which can then end as another disk's */
};

struct block_config {
	struct block_abi abi;
	struct block_target target;
	bool by_disk, by_flags; /* biolatency's groups */
	bool wants_submitters;	/* even where no filter needs them */
	bool include_queued;
	bool include_earlier; /* with include_queued: also requests under way at the start */
	bool filter_tasks;
	bool count_failures;
};

/* A histogram's group is the device in the high half and the flags in the low one. */
#define BIOLATENCY_DEVICE_SHIFT 32
