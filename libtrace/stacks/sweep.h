/* Runs the BPF sweep of the threads, and gives those that it reports their stacks. */
#pragma once

#include "bpf/abi/waits.h"
#include "libtrace/stacks/capture.h"

struct sleeper {
	struct swept_thread thread;
	const struct raw_stack *kernel, *user;
	bool found_no_room; /* for one of its stacks */
};

struct sleepers {
	struct sleeper *items;
	size_t count, capacity;
};

/* Reports its failure, and warns of processes that it could not read. */
int sweep__run(struct stack_capture *capture, struct sleepers *out);
