/* A stack before it is named. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/stacks.h"

struct raw_stack {
	uint32_t flags; /* STACK_IS_* */
	uint32_t count;
	/* The process that gives anonymous addresses their meaning; 0 if the stack has none. */
	uint64_t process; /* as perf_maps__follow() numbers it */
	uint64_t words[];
};

/* Room to build one in. */
struct raw_stack_buffer {
	union {
		struct raw_stack stack;
		char bytes[sizeof(struct raw_stack) + MAX_STACK_WORDS * sizeof(uint64_t)];
	};
};

static inline void raw_stack__push(struct raw_stack *stack, uint64_t word)
{
	if (stack->count < MAX_STACK_WORDS)
		stack->words[stack->count++] = word;
}

static inline size_t raw_stack__size(const struct raw_stack *stack)
{
	return sizeof(*stack) + stack->count * sizeof(uint64_t);
}
