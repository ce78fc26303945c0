/* What bpf/lib/probe/follow.bpf.h tells the follower of the target's processes. */
#pragma once

#include "bpf/abi/types.h"

enum follow_kind {
	FOLLOW_JOINED, /* by a fork, a move or a new name */
	FOLLOW_EXECUTED,
	FOLLOW_ROBBED, /* another task has exited with its tickets */
	FOLLOW_LEFT,
	FOLLOW_EXITED,
};

/* The value in the `followed` map. */
struct follow_state {
	__u32 family; /* whose tickets it has, or 0 */
	__u32 is_pinned;
};

struct follow_event {
	__u32 kind;
	__u32 tgid;
	__u32 family;
	__u32 mount_ns;
};

/* Each asks for a fresh list of the target's processes. */
struct follow_counts {
	__u64 doubts;  /* a thread has left, and may have been the last of its process */
	__u64 dropped; /* changes that found no room */
};
