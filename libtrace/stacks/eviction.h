/* Frees the ids, stacks and modules that a capture no longer needs. See store.h for the epochs. */
#pragma once

#include "libtrace/stacks/capture.h"

/* From now on the session's loop evicts whenever the capture is crowded. */
void stack_eviction__start(struct stack_capture *capture);

/*
 * A report frees the stacks that it has shown by these two: the first before it collects, and the
 * second once it has reset the tally.
 */
int stack_eviction__plan(struct stack_capture *capture, size_t stacks_in_use);
void stack_eviction__run(struct stack_capture *capture);
