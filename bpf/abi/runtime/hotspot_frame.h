/*
 * What all steps over HotSpot's frames share. Before including this, define runtime_read() and
 * include unwind_step.h.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_method.h"

/* Below the frame pointer of an interpreted frame. */
#define HOTSPOT_SENDER_SP_SLOT 8
#define HOTSPOT_METHOD_SLOT 24

ABI_INLINE enum unwind_result hotspot__resume_at(struct unwind_state *state, __u64 pc, __u64 sp)
{
	state->pc = pc & ARCH_CODE_MASK;
	state->sp = sp;
	state->bx.form = UNWIND_VALUE_LOST;
	state->sp_is_bound = false;
	state->after_call = true;
	state->is_innermost = false;
	state->has_registers = false;
	return UNWIND_MORE;
}

/* Only generated code calls Java's, so any other return address is a misreading. */
ABI_INLINE enum unwind_result hotspot__return_to(const struct hotspot_process *jvm,
						 struct unwind_state *state, __u64 pc, __u64 sp)
{
	if (!hotspot__owns(jvm, pc & ARCH_CODE_MASK))
		return UNWIND_STUCK;
	return hotspot__resume_at(state, pc, sp);
}

/* Both give 0 for what cannot be had. */
ABI_INLINE __u64 hotspot__slot(void *memory, __u64 address)
{
	__u64 word;

	return unwind_read(memory, address, &word) ? word : 0;
}

ABI_INLINE __u64 hotspot__register(const struct unwind_state *state, __u32 reg, void *memory)
{
	__u64 word;

	return unwind__read_register(state, reg, memory, &word) ? word : 0;
}

/* A record is a saved frame pointer, and the return address above it. */
ABI_INLINE enum unwind_result hotspot__pop_record(const struct hotspot_process *jvm,
						  struct unwind_state *state, __u64 record,
						  __u64 sp, void *memory)
{
	state->fp = (struct unwind_value){ record, UNWIND_VALUE_IN_MEMORY };
	return hotspot__return_to(jvm, state, hotspot__slot(memory, record + 8), sp);
}

/* The interpreter has the address in a register, and saves it in the frame only for a call. */
ABI_INLINE __u64 hotspot__find_bytecode(const struct hotspot_process *jvm,
					const struct unwind_state *state, __u64 fp, void *memory)
{
	__u64 slot = fp - (jvm->layout.release == 8 ? 56 : HOTSPOT_BYTECODE_SLOT);

	if (!jvm->wants_lines || slot < state->sp)
		return 0;

	__u64 saved = hotspot__slot(memory, slot);
	__u64 live =
		state->is_innermost ? hotspot__register(state, HOTSPOT_REG_BYTECODE, memory) : 0;

	/* Around a call, the register has other uses. */
	return live - saved + HOTSPOT_BYTECODE_MASK < 2 * HOTSPOT_BYTECODE_MASK ? live : saved;
}
