/* Runs the BPF sweep of the threads, and gives those that it reports their stacks. */
#pragma once

#include "bpf/abi/sched/waits.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/stacks/capture.h"

struct sleeper {
	struct swept_thread thread;
	const struct stored_stack *kernel, *user;
	bool found_no_room; /* for one of its stacks */
};

struct sleepers {
	struct sleeper *items;
	size_t count, capacity;
};

/* How many threads had a stack that could not be read. */
struct sweep_gaps {
	size_t user_refused, user_hung, kernel_unread;
	int kernel_err;
};

/* Raises each count of `worst` to this sweep's, if that is higher. Reports its failure. */
int sweep__run(struct stack_capture *capture, struct iterator_bpf program, struct sleepers *out,
	       struct sweep_gaps *worst);
void sweep_gaps__warn(const struct sweep_gaps *gaps);
