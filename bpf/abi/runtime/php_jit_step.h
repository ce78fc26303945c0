/*
 * PHP's loop jumps to compiled code, which may then lower the stack pointer a little. So the step
 * adds no frame: it finds the loop's, by its return address, and leaves that to its own rule.
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"

#define PHP_STACK_ALIGNMENT 16
/* The most is taken when a trace exits, and saves every register. */
#define PHP_JIT_STACK_BYTES (ARCH_ARM64 ? 640 : 384)

ABI_INLINE bool php__owns(const struct php_process *process, __u64 address)
{
	return address - process->code.start < process->code.size;
}

ABI_INLINE __u64 php__find_code(const struct php_process *process, const struct unwind_state *state,
				void *memory)
{
	return 0;
}

ABI_INLINE void php__locate(const struct php_process *process, const struct unwind_state *state,
			    __u64 code, struct jit_site *site, void *memory)
{
}

ABI_INLINE bool php__is_loop_caller(const struct php_process *process, __u64 address)
{
	for (int i = 0; i < PHP_LOOP_CALLERS; i++) {
		if (address - process->callers[i].start < process->callers[i].size)
			return true;
	}
	return false;
}

ABI_INLINE enum unwind_result php__unwind(const struct php_process *process,
					  struct unwind_state *state, struct jit_site *site,
					  void *memory)
{
	__u64 base = (state->sp + PHP_STACK_ALIGNMENT - 1) & ~(PHP_STACK_ALIGNMENT - 1ULL), word;

	if (process->has_frame_pointer) {
		if (!unwind__load(&state->fp, memory, &word))
			return UNWIND_STUCK;
		base = word;
	}
	for (int taken = 0; taken <= PHP_JIT_STACK_BYTES; taken += PHP_STACK_ALIGNMENT) {
		if (!unwind_read(memory, base + taken + process->return_offset, &word))
			break;
		if (php__is_loop_caller(process, word & ARCH_CODE_MASK)) {
			if (!process->has_frame_pointer)
				state->sp = base + taken;
			state->pc = process->loop_pc;
			state->after_call = state->is_innermost = state->has_registers =
				state->sp_is_bound = false;
			return UNWIND_MORE;
		}
		if (process->has_frame_pointer)
			break;
	}
	return UNWIND_STUCK;
}

ABI_INLINE bool php__identify(const struct php_process *process, struct jit_frame *frame,
			      void *memory)
{
	return true;
}
