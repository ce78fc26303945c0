/*
 * How the kernel keeps who was to blame for waits. Each CPU adds to a few tallies of its own, and
 * moves one to a shared map when it needs the place. Both have the histograms' two sides.
 */
#pragma once

#include "bpf/abi/types.h"

#define BLAME_TALLY_BITS 7
#define BLAME_TALLIES (1 << BLAME_TALLY_BITS) /* for each CPU and side */

enum blame_kind {
	BLAME_UNKNOWN, /* never booked: it is what remains of the histogram's sum */
	BLAME_PROCESS,
	BLAME_IDLE,
	BLAME_THROTTLED,
};

/* Only a process has more than its kind. */
struct blame_holder {
	__u32 kind;
	__u32 tgid; /* 0 outside the tool's PID namespace */
	__u64 service;
	__u64 comm[2];
};

struct blame_key {
	__u64 group, service; /* the waiter's histogram */
	__u64 side;
	struct blame_holder holder;
};

struct blame_tally {
	struct blame_key key;
	__u64 ns; /* 0 in a free one */
};
