#pragma once

#include "bpf/abi/types.h"

/* On the monotonic clock; 0 until then. On a cache line of its own, since every hook reads it. */
struct recording {
	__u64 start_ns, end_ns;
} __attribute__((aligned(64)));
