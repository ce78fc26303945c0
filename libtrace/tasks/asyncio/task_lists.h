/* Finds the lists of a process's asyncio tasks. Under guard__call(). */
#pragma once

#include "libtrace/base/vec.h"
#include "libtrace/runtime/peek.h"
#include "libtrace/tasks/asyncio/layout.h"

/* The addresses of their heads. */
struct task_lists {
	uint64_t *items;
	size_t count, capacity;
};

/*
 * Each thread has one, and each interpreter one for the tasks of threads that have ended. Adds
 * those that are not empty. Returns 0, the peek's error, or -EBADMSG.
 */
int task_lists__find(struct task_lists *lists, struct peek *peek,
		     const struct asyncio_layout *layout, uint64_t runtime);
