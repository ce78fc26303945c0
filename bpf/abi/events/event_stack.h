#pragma once

#include "bpf/abi/types.h"

/* All zeroes is none. */
struct event_stack_ids {
	__u64 kernel, user; /* ids from stack_take() */
	__u64 was_lost;
};
