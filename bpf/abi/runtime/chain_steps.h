/*
 * Leads each step along a chain to the runtime that it is for, which defines NAME__start(),
 * NAME__search() and NAME__step(). Define runtime_read() first.
 */
#pragma once

#include "bpf/abi/runtime/cpython_step.h"
#include "bpf/abi/runtime/php_step.h"
#include "bpf/abi/runtime/ruby_step.h"
#include "bpf/abi/runtime/perl_step.h"

ABI_INLINE void chain__start(const struct runtime_file *file, __u64 globals,
			     struct chain_cursor *cursor, void *memory)
{
	cursor->globals = globals;
#define START(runtime)                                                                             \
	if (file->kind == RUNTIME_KIND(runtime))                                                   \
		runtime##__start(&file->runtime, globals, cursor, memory);
	EACH_CHAIN_RUNTIME(START)
#undef START
}

/* Looks at cursor->thread. If that is the one, the cursor is left at its innermost frame. */
ABI_INLINE enum chain_search chain__search(const struct runtime_file *file,
					   struct chain_cursor *cursor, void *memory)
{
#define SEARCH(runtime)                                                                            \
	if (file->kind == RUNTIME_KIND(runtime))                                                   \
		return runtime##__search(&file->runtime, cursor, memory);
	EACH_CHAIN_RUNTIME(SEARCH)
#undef SEARCH
	return CHAIN_NOT_FOUND;
}

/* Comes before each step. False if the chain has led in a circle. */
ABI_INLINE bool chain__count_step(struct chain_cursor *cursor)
{
	if (cursor->steps && cursor->frame == cursor->mark)
		return false;
	if (!(cursor->steps & (cursor->steps - 1)))
		cursor->mark = cursor->frame;
	cursor->steps++;
	return true;
}

ABI_INLINE enum runtime_role chain__step(const struct runtime_file *file,
					 struct chain_cursor *cursor, struct runtime_name *name,
					 void *memory)
{
	if (!chain__count_step(cursor))
		return ROLE_CHAIN_CUT;
#define STEP(runtime)                                                                              \
	if (file->kind == RUNTIME_KIND(runtime))                                                   \
		return runtime##__step(&file->runtime, cursor, name, memory);
	EACH_CHAIN_RUNTIME(STEP)
#undef STEP
	return ROLE_CHAIN_CUT;
}
