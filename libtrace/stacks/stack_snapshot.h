/* One walk that BPF could not finish, put together from its messages. It is never saved. */
#pragma once

#include "libtrace/stacks/walk.h"

struct stack_snapshot;

/* Starts from the frames that BPF got. Its walk tells BPF of large frames in `holes`. */
struct stack_snapshot *stack_snapshot__new(const struct stack_message_head *message,
					   volatile struct stack_holes *holes);
void stack_snapshot__free(struct stack_snapshot *snapshot);

/* The message that it began with, followed by its words. */
const struct stack_message_head *stack_snapshot__origin(const struct stack_snapshot *snapshot);

void stack_snapshot__add_mapping(struct stack_snapshot *snapshot,
				 const struct mapping_message *message);
void stack_snapshot__add_memory(struct stack_snapshot *snapshot,
				const struct memory_message *message);
void stack_snapshot__add_chain(struct stack_snapshot *snapshot,
			       const struct stack_message_head *message);

/* Adds the rest of the frames to a stack that holds the first ones. */
void stack_snapshot__walk(struct stack_snapshot *snapshot, struct code_maps *maps,
			  const struct stack_config *config, struct unwind_state state,
			  struct raw_stack *stack);
