/*
 * Steps over YJIT's code, which adds no frame: the chain has its methods. However many it runs, it
 * takes one native frame. On x86-64 that has no frame pointer, and holds only pushed registers.
 * Define runtime_read() and include unwind_step.h first.
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* Three registers as a rule, and up to a dozen more around a call of the compiler. */
#define RUBY_JIT_FRAME_WORDS 20
#define RUBY_JIT_UNREADABLE 1 /* no place on a stack is odd */

ABI_INLINE bool ruby__owns(const struct ruby_process *process, __u64 address)
{
	return address - process->code_start >= process->code_size;
}

/*
 * Gives the place of the return address, or 0. The stack's alignment allows it in every other word,
 * and the interpreter enters compiled code by call *%reg.
 */
ABI_INLINE __u64 ruby__find_code(const struct ruby_process *process,
				 const struct unwind_state *state, void *memory)
{
	__u64 slot = state->sp | 8, word;
	__u16 call;

	for (int i = 0; ARCH_X86_64 && i < RUBY_JIT_FRAME_WORDS / 2; i++, slot += 16) {
		if (!unwind_read(memory, slot, &word))
			return RUBY_JIT_UNREADABLE;
		if (ruby__owns(process, word))
			continue;
		if (!runtime_read(memory, word - sizeof(call), &call, sizeof(call)))
			return RUBY_JIT_UNREADABLE;
		if ((call & 0xf8ff) == 0xd0ff)
			return slot;
	}
	return 0;
}

ABI_INLINE void ruby__locate(const struct ruby_process *process, const struct unwind_state *state,
			     __u64 slot, struct jit_site *site, void *memory)
{
	site->start = slot;
}

/* On arm64, with --yjit-perf and in ZJIT's code, there is a frame pointer. */
ABI_INLINE enum unwind_result ruby__unwind(const struct ruby_process *process,
					   struct unwind_state *state, const struct jit_site *site,
					   void *memory)
{
	__u64 slot = site->start, fp, pc;

	if (slot == RUBY_JIT_UNREADABLE)
		return UNWIND_STUCK;
	if (!slot || (unwind__load(&state->fp, memory, &fp) && fp >= state->sp && fp < slot))
		return unwind__by_frame_pointer(state, memory);
	if (!unwind_read(memory, slot, &pc))
		return UNWIND_STUCK;
	state->pc = pc;
	state->sp = slot + 8;
	state->bx.form = UNWIND_VALUE_LOST;
	state->after_call = true;
	state->is_innermost = false;
	state->has_registers = false;
	return UNWIND_MORE;
}

ABI_INLINE bool ruby__identify(const struct ruby_process *process, struct jit_frame *frame,
			       void *memory)
{
	return true;
}
