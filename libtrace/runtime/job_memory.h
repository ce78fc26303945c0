/* The runtimes' steps, as they run in user space under guard__call(). */
#pragma once

#include <string.h>

#include "bpf/abi/types.h"
#include "libtrace/runtime/peek.h"

/* The stack is a copy, since the thread may have moved on. All else is read from the process. */
struct job_memory {
	struct peek peek;
	const char *stack;
	uint64_t stack_start, stack_size;
	bool read_failed;
};

static inline bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	struct job_memory *job = memory;
	bool is_read = peek__read(&job->peek, address, out, size);

	job->read_failed |= !is_read;
	return is_read;
}

static inline bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct job_memory *job = memory;
	uint64_t offset = address - job->stack_start;

	if (offset >= job->stack_size || job->stack_size - offset < sizeof(*word)) {
		job->read_failed = true;
		return false;
	}
	memcpy(word, job->stack + offset, sizeof(*word));
	return true;
}

#include "bpf/abi/unwind/unwind_step.h"

#include "bpf/abi/runtime/chain_steps.h"
#include "bpf/abi/runtime/jit_steps.h"
