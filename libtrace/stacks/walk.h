/* The user-space walk, with the step function that BPF uses. */
#pragma once

#include "libtrace/stacks/code_maps.h"
#include "libtrace/stacks/raw_stack.h"

/* A copy of a stack, or a live process. */
struct walk_source {
	bool (*read)(struct walk_source *source, uint64_t address, void *out, size_t size);
	/* From the process itself, since a copy holds none. */
	bool (*read_code)(struct walk_source *source, uint64_t address, void *out, size_t size);
	/* The numbered mapping that holds the address, or NULL. */
	struct code_mapping *(*find)(struct walk_source *source, uint64_t address);
	struct runtime_thread thread;
	bool read_failed; /* during this step */
};

/* Adds frames to a stack in a raw_stack_buffer, from the state on. Sets its flags, and counts the
 * end. */
void walk__finish(struct code_maps *maps, const struct stack_config *config,
		  struct walk_source *source, struct unwind_state *state, struct raw_stack *stack);
