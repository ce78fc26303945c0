/*
 * One step of a stack walk, the same in BPF and in user space. Before including this, define
 *
 *	static bool unwind_read(void *memory, __u64 address, __u64 *word);
 *
 * A step usually reads one word, the return address. Of a saved register it notes only the
 * address, since most are saved again before any frame needs them.
 */
#pragma once

#include "bpf/abi/unwind/arch.h"
#include "bpf/abi/unwind/unwind_rule.h"
#include "bpf/abi/unwind/unwind_state.h"
#include "bpf/abi/unwind/walk_end.h"

enum unwind_result {
	UNWIND_MORE = WALK_MORE,   /* the state is now the caller's */
	UNWIND_ROOT = WALK_ROOT,   /* this frame is known to be the outermost */
	UNWIND_STUCK = WALK_STUCK, /* the caller cannot be found */
};

ABI_INLINE bool unwind__load(const struct unwind_value *value, void *memory, __u64 *word)
{
	if (value->form == UNWIND_VALUE_IN_MEMORY)
		return unwind_read(memory, value->word, word);
	*word = value->word;
	return value->form == UNWIND_VALUE_KNOWN;
}

ABI_INLINE struct unwind_value unwind__register(const struct unwind_state *state, __u32 reg)
{
	if (reg == ARCH_REG_SP && !state->sp_is_bound)
		return (struct unwind_value){ state->sp, UNWIND_VALUE_KNOWN };
	if (reg == ARCH_REG_FP)
		return state->fp;
	if (reg == ARCH_REG_BX)
		return state->bx;
	if (!state->has_registers)
		return (struct unwind_value){ 0, UNWIND_VALUE_LOST };

	reg &= ARCH_REG_COUNT - 1;
	if (state->signal_frame)
		return (struct unwind_value){ state->signal_frame + arch__signal_offset(reg),
					      UNWIND_VALUE_IN_MEMORY };
	return (struct unwind_value){ state->registers[reg], UNWIND_VALUE_KNOWN };
}

ABI_INLINE bool unwind__read_register(const struct unwind_state *state, __u32 reg, void *memory,
				      __u64 *word)
{
	struct unwind_value value = unwind__register(state, reg);

	return unwind__load(&value, memory, word);
}

/* `base` is the value of the rule's cfa_register. */
ABI_INLINE struct unwind_value unwind__locate(const struct unwind_state *state, __u8 place,
					      __s32 offset, __u64 cfa, __u64 base)
{
	if (place == UNWIND_PLACE_CFA)
		return (struct unwind_value){ cfa + offset, UNWIND_VALUE_IN_MEMORY };
	if (place == UNWIND_PLACE_BASE)
		return (struct unwind_value){ base + offset, UNWIND_VALUE_IN_MEMORY };
	if (place == UNWIND_PLACE_REGISTER)
		return unwind__register(state, (__u32)offset);
	return (struct unwind_value){ 0, UNWIND_VALUE_LOST };
}

/*
 * A frame pointer of zero is no sign of the root: code that keeps none leaves anything there.
 * On arm64 the frame record can lie anywhere in its frame, so it only bounds the caller's sp.
 */
ABI_INLINE enum unwind_result unwind__by_frame_pointer(struct unwind_state *state, void *memory)
{
	__u64 fp, pc;

	if (!unwind__load(&state->fp, memory, &fp) || fp % 8 || fp < state->sp)
		return UNWIND_STUCK;
	if (!unwind_read(memory, fp + 8, &pc) || !(pc & ARCH_CODE_MASK))
		return UNWIND_STUCK;

	state->pc = pc & ARCH_CODE_MASK;
	state->sp = fp + 16;
	state->fp = (struct unwind_value){ fp, UNWIND_VALUE_IN_MEMORY };
	state->bx.form = UNWIND_VALUE_LOST;
	state->sp_is_bound = ARCH_ARM64;
	state->after_call = true;
	state->is_innermost = false;
	state->has_registers = false;
	return UNWIND_MORE;
}

ABI_INLINE enum unwind_result unwind__at_edge(struct unwind_state *state, void *memory)
{
	__u64 sp = state->sp + (state->edge == UNWIND_EDGE_BARE ? 0 : 8), pc;

	if (ARCH_ARM64 ? !unwind__read_register(state, ARCH_REG_RA, memory, &pc)
		       : !unwind_read(memory, sp, &pc))
		return UNWIND_STUCK;

	state->pc = pc & ARCH_CODE_MASK;
	state->sp = sp + ARCH_CALL_SIZE;
	state->edge = UNWIND_EDGE_NONE;
	state->sp_is_bound = ARCH_ARM64;
	state->after_call = true;
	state->is_innermost = false;
	state->has_registers = false;
	return UNWIND_MORE;
}

/* The handler may have run on an alternate stack, so the interrupted sp can be anywhere. */
ABI_INLINE enum unwind_result unwind__by_signal_frame(struct unwind_state *state, void *memory)
{
	__u64 frame = state->sp, pc, sp;

	if (state->sp_is_bound || !unwind_read(memory, frame + ARCH_SIGNAL_PC_OFFSET, &pc) ||
	    !unwind_read(memory, frame + arch__signal_offset(ARCH_REG_SP), &sp))
		return UNWIND_STUCK;

	state->pc = pc;
	state->sp = sp;
	state->fp = (struct unwind_value){ frame + arch__signal_offset(ARCH_REG_FP),
					   UNWIND_VALUE_IN_MEMORY };
	state->bx = (struct unwind_value){ frame + arch__signal_offset(ARCH_REG_BX),
					   UNWIND_VALUE_IN_MEMORY };
	state->signal_frame = frame;
	state->edge = UNWIND_EDGE_NONE;
	state->after_call = false;
	state->is_innermost = true;
	state->has_registers = true;
	return UNWIND_MORE;
}

ABI_INLINE bool unwind__find_cfa(const struct unwind_state *state, const struct unwind_rule *rule,
				 void *memory, __u64 *base, __u64 *cfa)
{
	__u64 index = 0;

	if (ARCH_ARM64 && state->sp_is_bound && rule->cfa_register == ARCH_REG_SP) {
		/* The frame pointer points at this frame's record, and the rule places that. */
		if (rule->fp_place != UNWIND_PLACE_CFA ||
		    rule->ra_offset != rule->fp_offset + 8LL ||
		    !unwind__load(&state->fp, memory, base))
			return false;
		*cfa = *base - rule->fp_offset;
		return *base >= state->sp;
	}

	if (!unwind__read_register(state, rule->cfa_register, memory, base))
		return false;
	*cfa = *base + rule->cfa_offset;

	if (rule->kind == UNWIND_KIND_PLT && state->pc % 16 >= rule->plt_threshold)
		*cfa += 8;
	if (rule->kind != UNWIND_KIND_LOAD)
		return true;

	if (rule->index_scale &&
	    !unwind__read_register(state, rule->index_register, memory, &index))
		return false;
	if (!unwind_read(memory, *cfa + index * rule->index_scale, cfa))
		return false;
	*cfa += rule->cfa_addend;
	return true;
}

/*
 * Zero is the likeliest word to find after a wrong step, so a return address of zero is no root.
 * But musl's _start on arm64 leaves no frame: it clears the link register and the frame pointer,
 * and jumps.
 */
ABI_INLINE enum unwind_result unwind__at_zero(const struct unwind_state *state,
					      const struct unwind_value *caller_fp, void *memory)
{
	__u64 fp;

	if (ARCH_ARM64 && !state->sp_is_bound && unwind__load(caller_fp, memory, &fp) && !fp)
		return UNWIND_ROOT;
	return UNWIND_STUCK;
}

ABI_INLINE enum unwind_result unwind__by_rule(struct unwind_state *state,
					      const struct unwind_rule *rule, void *memory)
{
	struct unwind_value ra, fp;
	__u64 base, cfa, pc;

	if (!unwind__find_cfa(state, rule, memory, &base, &cfa))
		return UNWIND_STUCK;

	/* Any call overwrites the link register. */
	if (ARCH_ARM64 && rule->ra_place == UNWIND_PLACE_REGISTER &&
	    rule->ra_offset == ARCH_REG_RA && !state->is_innermost)
		return UNWIND_STUCK;
	ra = unwind__locate(state, rule->ra_place, rule->ra_offset, cfa, base);
	if (!unwind__load(&ra, memory, &pc))
		return UNWIND_STUCK;

	fp = state->fp;
	if (rule->fp_place != UNWIND_PLACE_SAME)
		fp = unwind__locate(state, rule->fp_place, rule->fp_offset, cfa, base);
	pc &= ARCH_CODE_MASK;
	if (!pc)
		return unwind__at_zero(state, &fp, memory);
	if (pc == state->pc && cfa == state->sp)
		return UNWIND_STUCK;

	if (rule->bx_place != UNWIND_PLACE_SAME)
		state->bx = unwind__locate(state, rule->bx_place, rule->bx_offset, cfa, base);
	state->fp = fp;

	/* Assembly keeps its CFA in a scratch register across calls to helpers with no frame. */
	if (cfa != state->sp + ARCH_CALL_SIZE)
		state->has_registers = false;
	state->pc = pc;
	state->sp = cfa;
	state->sp_is_bound = false;
	state->after_call = !(rule->flags & UNWIND_FLAG_INJECTED);
	state->is_innermost = false;
	return UNWIND_MORE;
}

/*
 * `rule` is the one in force at unwind_state__code_address(). The state changes only with
 * UNWIND_MORE. A damaged stack can lead in a circle, so the caller limits the depth.
 */
ABI_INLINE enum unwind_result unwind_step(struct unwind_state *state,
					  const struct unwind_rule *rule, void *memory)
{
	__u64 result;

	switch (rule->kind) {
	case UNWIND_KIND_FRAME_POINTER:
		if (state->is_innermost ? state->edge : state->edge == UNWIND_EDGE_SHIM)
			return unwind__at_edge(state, memory);
		return unwind__by_frame_pointer(state, memory);
	case UNWIND_KIND_SIGNAL:
		return unwind__by_signal_frame(state, memory);
	case UNWIND_KIND_ROOT:
		return UNWIND_ROOT;
	case UNWIND_KIND_DEAD_END:
		return UNWIND_STUCK;
	case UNWIND_KIND_CLONE:
		if (!state->is_innermost ||
		    !unwind__read_register(state, ARCH_REG_RESULT, memory, &result))
			return UNWIND_STUCK;
		if (!result)
			return UNWIND_ROOT;
		break;
	default:
		break;
	}
	return unwind__by_rule(state, rule, memory);
}

/* What a step by that rule means for the walk. */
ABI_INLINE enum walk_end unwind__end(enum unwind_result result, const struct unwind_rule *rule,
				     bool read_failed)
{
	if (result != UNWIND_STUCK)
		return (enum walk_end)result;
	/* A frame pointer that leads to no memory was none. */
	if (rule->kind == UNWIND_KIND_FRAME_POINTER || rule->kind == UNWIND_KIND_DEAD_END)
		return WALK_NO_RULE;
	return read_failed ? WALK_UNREADABLE : WALK_STUCK;
}

ABI_INLINE void unwind__settle_value(struct unwind_value *value, void *memory)
{
	__u64 word = 0;

	value->form = unwind__load(value, memory, &word) ? UNWIND_VALUE_KNOWN : UNWIND_VALUE_LOST;
	value->word = word;
}

/* Lets the walk go on in a copy of the stack that starts at state->sp - ARCH_RED_ZONE. */
ABI_INLINE void unwind_state__settle(struct unwind_state *state, void *memory)
{
	unwind__settle_value(&state->fp, memory);
	unwind__settle_value(&state->bx, memory);
}
