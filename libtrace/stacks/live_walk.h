/* Walks the stacks of sleeping threads by reading their process. */
#pragma once

#include "libtrace/base/owned.h"
#include "libtrace/stacks/walk.h"

/* It keeps one process's mappings at a time, so give it threads in the order of their processes. */
struct live_walker;

struct live_walker *live_walker__new(struct code_maps *maps, const struct stack_config *config);
void live_walker__free(struct live_walker *walker);
DEFINE_OWNED(live_walker, live_walker__free)

/* Always gives a stack. Returns -EPERM or -ETIMEDOUT if that is why it is truncated. */
int live_walker__walk(struct live_walker *walker, const struct runtime_thread *thread,
		      const struct user_regs *regs, struct raw_stack *stack);
