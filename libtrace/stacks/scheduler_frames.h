/*
 * The kernel's walk of a sleeping thread leaves out the innermost frames, those of the scheduler
 * and of the sleeping primitives, such as the mutex that the thread hangs on. This finds them among
 * the words of its stack, which include stale return addresses.
 */
#pragma once

#include "bpf/abi/sched/waits.h"
#include "libtrace/stacks/raw_stack.h"
#include "libtrace/sym/kernel_symbols.h"

/* calls run from the leaf. Adds nothing unless they lead from __schedule to first_frame. */
void scheduler_frames__add(struct kernel_symbols *symbols, const struct swept_call *calls,
			   size_t count, uint64_t first_frame, struct raw_stack *stack);
