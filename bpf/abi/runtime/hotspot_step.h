/*
 * Steps over a frame of HotSpot's generated code, the same in BPF and in user space. Before
 * including this, define runtime_read() and include unwind_step.h.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_chunks.h"

#define HOTSPOT_MAX_STUB_BYTES 4096
/* The stub that checks a method on entry pushes this before its frame record. */
#define HOTSPOT_BARRIER_COOKIE (~0ULL)
#define HOTSPOT_MAX_ARGUMENT_BYTES (256 * 8)

/* For code that has saved nothing. `top` is what the stack pointer was when it was called. */
ABI_INLINE __u64 hotspot__fresh_return(const struct unwind_state *state, __u64 top, void *memory)
{
	if (!state->is_innermost)
		return 0;
	return ARCH_X86_64 ? hotspot__slot(memory, top)
			   : hotspot__register(state, ARCH_REG_RA, memory);
}

/* The frame pointer may be that of a distant frame, so a caller must be seen to call this blob. */
ABI_INLINE enum unwind_result hotspot__step_stub(const struct hotspot_process *jvm,
						 struct unwind_state *state,
						 const struct jit_site *site, void *memory)
{
	__u64 fp = hotspot__register(state, ARCH_REG_FP, memory);
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);
	__u64 record = state->sp;
	/* On arm64, the link register is just as it was after a stub has pushed its record. */
	bool has_record = ARCH_ARM64 && fp >= state->sp &&
			  (hotspot__slot(memory, fp + 8) & ARCH_CODE_MASK) == pc;

	if (!has_record && hotspot__calls(pc, site->start, site->size, memory))
		return hotspot__return_to(jvm, state, pc, state->sp + ARCH_CALL_SIZE);
	if (!state->is_innermost || hotspot__slot(memory, record) != fp)
		record = fp;

	__u64 slot =
		record + (hotspot__slot(memory, record + 8) == HOTSPOT_BARRIER_COOKIE ? 16 : 8);

	pc = hotspot__slot(memory, slot) & ARCH_CODE_MASK;
	if (record - state->sp >= HOTSPOT_MAX_STUB_BYTES ||
	    !hotspot__calls(pc, site->start, site->size, memory))
		return UNWIND_STUCK;
	state->fp = (struct unwind_value){ record, UNWIND_VALUE_IN_MEMORY };
	return hotspot__return_to(jvm, state, pc, slot + 8);
}

ABI_INLINE enum unwind_result hotspot__step_vm_leaf(struct unwind_state *state, void *memory)
{
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);

	return pc ? hotspot__resume_at(state, pc, state->sp + ARCH_CALL_SIZE) : UNWIND_STUCK;
}

/* One that leads to the interpreter notes its caller's stack pointer before it moves its own. */
ABI_INLINE enum unwind_result hotspot__step_adapter(const struct hotspot_process *jvm,
						    struct unwind_state *state, void *memory)
{
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);
	__u64 sp = hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory);

	if (hotspot_range__has(&jvm->interpreter, pc) || pc == jvm->call_stub_return)
		return hotspot__return_to(jvm, state, pc, state->sp + ARCH_CALL_SIZE);
	if (ARCH_ARM64)
		return UNWIND_STUCK;
	if (sp - state->sp - ARCH_CALL_SIZE > HOTSPOT_MAX_ARGUMENT_BYTES)
		sp = state->sp + ARCH_CALL_SIZE;
	/* Earlier on, the register may still hold what an outer call left there. */
	else if (sp != state->sp + ARCH_CALL_SIZE && !hotspot__ends_adapter(state->pc, memory))
		return UNWIND_STUCK;
	return hotspot__return_to(jvm, state, pc, sp);
}

/* The slots are pushed one by one, and until then registers hold what they will. */
ABI_INLINE enum unwind_result hotspot__step_interpreted(const struct hotspot_process *jvm,
							struct unwind_state *state,
							struct jit_site *site, void *memory)
{
	__u64 fp = hotspot__register(state, ARCH_REG_FP, memory), filled = fp - state->sp;

	if (fp < state->sp || fp % 8)
		return UNWIND_STUCK;

	__u64 sp = filled >= HOTSPOT_SENDER_SP_SLOT
			   ? hotspot__slot(memory, fp - HOTSPOT_SENDER_SP_SLOT)
			   : hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory);

	site->frame.role = ROLE_INTERPRETED;
	site->frame.address = filled >= HOTSPOT_METHOD_SLOT
				      ? hotspot__slot(memory, fp - HOTSPOT_METHOD_SLOT)
				      : hotspot__register(state, HOTSPOT_REG_METHOD, memory);
	site->frame.detail = hotspot__find_bytecode(jvm, state, fp, memory);
	/* On arm64 an interpreted caller's stack pointer is lowered for its operands. */
	if (ARCH_ARM64 && sp <= fp &&
	    hotspot_range__has(&jvm->interpreter, hotspot__slot(memory, fp + 8) & ARCH_CODE_MASK))
		sp = fp + 16;
	return sp > fp ? hotspot__pop_record(jvm, state, fp, sp, memory) : UNWIND_STUCK;
}

/* On x86-64 the return address is popped to make room for locals, and pushed again at the pivot. */
ABI_INLINE enum unwind_result hotspot__step_entering(const struct hotspot_process *jvm,
						     struct unwind_state *state,
						     struct jit_site *site, void *memory)
{
	__s64 past_pivot = site->size;
	__u64 pc = hotspot__fresh_return(state, state->sp + (past_pivot > 1 ? 8 : 0), memory);

	site->frame.role = ROLE_INTERPRETED;
	site->frame.address = hotspot__register(state, HOTSPOT_REG_METHOD, memory);
	if (ARCH_ARM64 && !hotspot_range__has(&jvm->interpreter, pc))
		return UNWIND_STUCK;
	if (!hotspot__owns(jvm, pc))
		pc = hotspot__register(state, HOTSPOT_REG_ENTRY_RETURN, memory);
	return hotspot__return_to(jvm, state, pc,
				  hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory));
}

/* The return address is popped at the pivot. */
ABI_INLINE enum unwind_result hotspot__step_leaving(const struct hotspot_process *jvm,
						    struct unwind_state *state,
						    const struct jit_site *site, void *memory)
{
	__u64 pc = (__s64)site->size > 0 ? hotspot__register(state, HOTSPOT_REG_EXIT_RETURN, memory)
					 : hotspot__fresh_return(state, state->sp, memory);

	return hotspot__return_to(jvm, state, pc,
				  hotspot__register(state, HOTSPOT_REG_EXIT_SP, memory));
}

ABI_INLINE enum unwind_result hotspot__unwind(const struct hotspot_process *jvm,
					      struct unwind_state *state, struct jit_site *site,
					      void *memory)
{
	__u64 end = state->sp + site->size;

	if (site->shape == HOTSPOT_BARRIER)
		return hotspot__step_barrier(jvm, state, site, memory);
	if (state->detour.resume)
		return hotspot__step_in_chunk(jvm, state, site, memory);
	switch (site->shape) {
	case HOTSPOT_FRAMELESS:
		end = state->sp + ARCH_CALL_SIZE;
		/* fall through */
	case HOTSPOT_UNSAVED:
		return hotspot__return_to(
			jvm, state, hotspot__fresh_return(state, end - ARCH_CALL_SIZE, memory),
			end);
	case HOTSPOT_VM_LEAF:
		return hotspot__step_vm_leaf(state, memory);
	case HOTSPOT_PUSHED:
		return hotspot__pop_record(jvm, state, state->sp, state->sp + 16, memory);
	case HOTSPOT_YIELDING:
		state->detour.leaving = hotspot__slot(memory, end - 8);
		/* fall through */
	case HOTSPOT_SIZED:
		if (state->sp_is_bound)
			return UNWIND_STUCK;
		if (!state->is_innermost)
			end += hotspot__pushed_for_call(state->pc, memory);
		return hotspot__pop_record(jvm, state, end - 16, end, memory);
	case HOTSPOT_THAWING:
		return hotspot__step_thawing(jvm, state, memory);
	case HOTSPOT_STUB:
		return hotspot__step_stub(jvm, state, site, memory);
	case HOTSPOT_ADAPTER:
		return hotspot__step_adapter(jvm, state, memory);
	case HOTSPOT_CALL_STUB:
		return unwind__by_frame_pointer(state, memory);
	case HOTSPOT_INTERPRETED:
		return hotspot__step_interpreted(jvm, state, site, memory);
	case HOTSPOT_ENTERING:
		return hotspot__step_entering(jvm, state, site, memory);
	case HOTSPOT_LEAVING:
		return hotspot__step_leaving(jvm, state, site, memory);
	default:
		return UNWIND_STUCK;
	}
}
