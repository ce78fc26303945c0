/* Leads each step along a chain to the runtime that it is for. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/cpython_step.h"

ABI_INLINE void chain__start(const struct runtime_file *file, __u64 globals,
			     struct chain_cursor *cursor, void *memory)
{
	if (file->kind == RUNTIME_CPYTHON)
		cpython__start(&file->cpython, globals, cursor, memory);
}

/* Looks at cursor->thread. If that is the one, the cursor is left at its innermost frame. */
ABI_INLINE enum chain_search chain__search(const struct runtime_file *file,
					   struct chain_cursor *cursor, void *memory)
{
	if (file->kind == RUNTIME_CPYTHON)
		return cpython__search(&file->cpython, cursor, memory);
	return CHAIN_NOT_FOUND;
}

ABI_INLINE enum runtime_role chain__step(const struct runtime_file *file,
					 struct chain_cursor *cursor, struct runtime_name *name,
					 void *memory)
{
	if (cursor->steps && cursor->frame == cursor->mark)
		return ROLE_CHAIN_CUT;
	if (!(cursor->steps & (cursor->steps - 1)))
		cursor->mark = cursor->frame;
	cursor->steps++;
	if (file->kind == RUNTIME_CPYTHON)
		return cpython__step(&file->cpython, cursor, name, memory);
	return ROLE_CHAIN_CUT;
}
