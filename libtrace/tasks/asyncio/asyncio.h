/* Samples the asyncio tasks of one process, which runs on meanwhile. */
#pragma once

#include "libtrace/tasks/asyncio/layout.h"
#include "libtrace/tasks/task_tally.h"

struct asyncio_process {
	struct asyncio_layout layout;
	uint64_t runtime; /* the address of _PyRuntime */
};

/* Adds each task that waits to the tally. Returns 0, or an error as goroutines__sample() does. */
int asyncio__sample(const struct asyncio_process *process, uint32_t tid, struct task_tally *tally,
		    uint64_t deadline_ns);
