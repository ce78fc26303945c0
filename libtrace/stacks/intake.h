/* Turns what BPF sends and counts into a capture's stacks and weights. */
#pragma once

#include "libtrace/stacks/capture.h"

/* The handler of the ring. Its context is the capture. */
int stack_intake__take_message(void *context, const void *record, size_t size);
/* No program may be using the map of counts. Reports its failure. */
int stack_intake__empty_counts(struct stack_capture *capture);
/* The stack of an id, even if it is still in the ring. NULL if it has none. */
const struct stored_stack *stack_intake__find(struct stack_capture *capture, uint64_t id);
