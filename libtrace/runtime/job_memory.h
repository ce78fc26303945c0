/* The runtimes' steps, as they run in user space under guard__call(). */
#pragma once

#include "libtrace/runtime/peek.h"

#include "bpf/abi/types.h"

struct job_memory {
	struct peek peek;
};

static inline bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	return peek__read(&((struct job_memory *)memory)->peek, address, out, size);
}

#include "bpf/abi/runtime_steps.h"
