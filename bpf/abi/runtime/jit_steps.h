/*
 * Leads a step over a JIT's frame to the runtime that it is for. That defines NAME__owns(), and
 * the step in four parts, so that the verifier can check each alone:
 *
 *	NAME__find_code()	the runtime's record of the code that the walk stands in, or 0
 *	NAME__locate()		fills in a site that starts as zeroes
 *	NAME__unwind()		moves the state to the caller
 *	NAME__identify()	completes the frame; false if it is none, and the walk must end
 *
 * Define runtime_read() and include unwind_step.h first.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_step.h"
#include "bpf/abi/runtime/php_jit_step.h"
#include "bpf/abi/runtime/ruby_jit_step.h"

ABI_INLINE bool jit__owns(const struct runtime_process *process, __u64 address)
{
#define OWNS(runtime)                                                                              \
	if (process->kind == RUNTIME_KIND(runtime))                                                \
		return runtime##__owns(&process->runtime, address);
	EACH_JIT_RUNTIME(OWNS)
#undef OWNS
	return false;
}

/* All four parts, for user space. The frame's role is 0 if there is none to add. */
ABI_INLINE enum unwind_result jit__step(const struct runtime_process *process,
					struct unwind_state *state, struct jit_frame *ret_frame,
					void *memory)
{
	enum unwind_result result = UNWIND_STUCK;
	struct jit_site site = {};
	bool is_frame = false;

#define STEP(runtime)                                                                              \
	if (process->kind == RUNTIME_KIND(runtime)) {                                              \
		__u64 code = runtime##__find_code(&process->runtime, state, memory);               \
                                                                                                   \
		runtime##__locate(&process->runtime, state, code, &site, memory);                  \
		result = runtime##__unwind(&process->runtime, state, &site, memory);               \
		is_frame = runtime##__identify(&process->runtime, &site.frame, memory);            \
	}
	EACH_JIT_RUNTIME(STEP)
#undef STEP
	*ret_frame = is_frame ? site.frame : (struct jit_frame){};
	return is_frame ? result : UNWIND_STUCK;
}

ABI_INLINE enum walk_end jit__end(enum unwind_result result, bool read_failed)
{
	if (result != UNWIND_STUCK)
		return (enum walk_end)result;
	return read_failed ? WALK_UNREADABLE : WALK_JIT_STUCK;
}
