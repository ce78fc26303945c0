#pragma once

#include "bpf/abi/types.h"

/* Numbers that move between kernels, read from BTF. */
struct block_abi {
	__u32 preflush_flag, fua_flag;
	__u32 named_flags; /* the operation and the flags that BCC has names for */
	__u32 flush_op;
	/* Where each tracepoint has its request or bio. Before Linux 5.11 others came first. */
	__u32 issue_argument, requeue_argument, getrq_argument, merge_argument;
};

/* One disk, or one partition's sectors. All zeroes is every disk. */
struct block_target {
	__u64 first_sector, sector_count;
	__u32 device; /* the whole disk's, as the kernel packs it */
};

struct biolatency_config {
	struct block_abi abi;
	struct block_target target;
	bool by_disk, by_flags;
	bool include_queued;
	bool filter_tasks;
};

/* A histogram's group is the device in the high half and the flags in the low one. */
#define BIOLATENCY_DEVICE_SHIFT 32
