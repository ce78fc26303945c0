/*
 * Leads each part of a step over a JIT's frame to the runtime that it is for. There are several
 * parts so that the verifier can check each alone. Define runtime_read() and include
 * unwind_step.h first.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_step.h"

ABI_INLINE bool jit__owns(const struct runtime_process *process, __u64 address)
{
	return process->kind == RUNTIME_HOTSPOT && hotspot__owns(&process->hotspot, address);
}

/* The runtime's record of the code that the walk stands in, or 0. */
ABI_INLINE __u64 jit__find_code(const struct runtime_process *process,
				const struct unwind_state *state, void *memory)
{
	if (process->kind == RUNTIME_HOTSPOT)
		return hotspot__find_code(&process->hotspot, state, memory);
	return 0;
}

ABI_INLINE void jit__locate(const struct runtime_process *process, const struct unwind_state *state,
			    __u64 code, struct jit_site *site, void *memory)
{
	*site = (struct jit_site){};
	if (process->kind == RUNTIME_HOTSPOT)
		hotspot__locate(&process->hotspot, state, code, site, memory);
}

ABI_INLINE enum unwind_result jit__step(const struct runtime_process *process,
					struct unwind_state *state, struct jit_site *site,
					void *memory)
{
	if (process->kind == RUNTIME_HOTSPOT)
		return hotspot__step(&process->hotspot, state, site, memory);
	return UNWIND_STUCK;
}

/* Completes the frame. False if it is none, and the walk must end without it. */
ABI_INLINE bool jit__identify(const struct runtime_process *process, struct jit_frame *frame,
			      void *memory)
{
	return process->kind == RUNTIME_HOTSPOT &&
	       hotspot__identify(&process->hotspot, frame, memory);
}
