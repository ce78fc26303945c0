/* A stack before it is named. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libtrace/runtime/runtimes.h"

struct raw_stack {
	uint32_t flags; /* STACK_IS_* */
	uint32_t count;
	/* The process that gives anonymous addresses their meaning; 0 if the stack has none. */
	uint64_t process; /* as perf_maps__follow() numbers it */
	uint64_t listing; /* of that process's perf map: see bpf/abi/sym/perf_map.h */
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

/* A stack in a raw_stack_buffer is lent to the runtimes in this form, and then taken back. */
static inline struct stack_words raw_stack__lend(struct raw_stack *stack)
{
	return (struct stack_words){ stack->words, stack->count,
				     stack->flags & STACK_IS_TRUNCATED };
}

static inline void raw_stack__take_back(struct raw_stack *stack, const struct stack_words *words)
{
	stack->count = words->count;
	stack->flags &= ~STACK_IS_TRUNCATED;
	stack->flags |= words->truncated ? STACK_IS_TRUNCATED : 0;
}
