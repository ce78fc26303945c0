/* Copies as much of each part of a name as has room. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* Anything longer is no name. */
#define RUNTIME_MAX_TEXT_BYTES 0xffff

ABI_INLINE bool runtime_name__read_text(__u64 *out, __u64 room, bool keeps_end, __u64 address,
					__u64 size, void *memory)
{
	__u64 taken = size < room ? size : room;

	if (size > RUNTIME_MAX_TEXT_BYTES)
		return false;
	if (keeps_end)
		address += size - taken;
	/* The verifier must see the bound on the very register that is passed. */
	asm volatile("" : "+r"(taken));
	return taken <= room && runtime_read(memory, address, out, taken);
}

ABI_INLINE bool runtime_name__read_function(struct runtime_name *name, __u64 address, __u64 size,
					    void *memory)
{
	name->function_size = size;
	return runtime_name__read_text(name->function, sizeof(name->function), false, address, size,
				       memory);
}

ABI_INLINE bool runtime_name__read_scope(struct runtime_name *name, __u64 address, __u64 size,
					 void *memory)
{
	name->scope_size = size;
	return runtime_name__read_text(name->scope, sizeof(name->scope), true, address, size,
				       memory);
}

ABI_INLINE bool runtime_name__read_source(struct runtime_name *name, __u64 address, __u64 size,
					  void *memory)
{
	name->source_size = size;
	return runtime_name__read_text(name->source, sizeof(name->source), true, address, size,
				       memory);
}
