#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"
#include "bpf/abi/sched/blame.h"

struct blame_share {
	struct blame_holder holder;
	__u64 ns;
};

struct slow_wait {
	struct event_head head;
	struct event_stack_ids stack; /* the previous thread's */
	__u64 duration_ns;
	struct blame_share top; /* who had the largest part of it */
	__u32 previous_tid;
	char previous_comm[COMM_SIZE]; /* empty if the switch was not seen */
};
