#include "libtrace/unwind/frame_shape.h"

#define MAX_DEPTH (1 << 30)
#define STACK_ALIGNMENT 16

struct frame_shape frame_shape__at_entry(void)
{
	return (struct frame_shape){ .depth = ARCH_CALL_SIZE, .slots[INSN_RA] = ARCH_CALL_SIZE };
}

/* V8 takes its return address off the stack, to put arguments beneath it. */
static bool holds_return_address(const struct frame_shape *shape)
{
	return ARCH_X86_64 && shape->scratch_register;
}

static bool lose_depth(struct frame_shape *shape)
{
	shape->depth = FRAME_DEPTH_LOST;
	return true;
}

static bool set_depth(struct frame_shape *shape, int64_t depth)
{
	/* Under a frame pointer the depth may have drifted: V8's callees pop their arguments. */
	if (depth < (holds_return_address(shape) ? 0 : ARCH_CALL_SIZE) || depth > MAX_DEPTH)
		return lose_depth(shape) && shape->has_frame_pointer;

	shape->depth = (int32_t)depth;
	for (size_t reg = 0; reg < INSN_REGISTER_COUNT && !shape->has_frame_pointer; reg++)
		if (shape->slots[reg] > depth)
			shape->slots[reg] = 0;
	return true;
}

static bool add_to_sp(struct frame_shape *shape, int64_t value)
{
	return shape->depth == FRAME_DEPTH_LOST || set_depth(shape, shape->depth - value);
}

/* The slot at sp + offset, or 0 if that is not known to be in the frame. */
static int32_t slot_at(const struct frame_shape *shape, int32_t offset)
{
	int64_t slot = (int64_t)shape->depth - offset;

	if (shape->depth == FRAME_DEPTH_LOST || slot <= ARCH_CALL_SIZE || slot > MAX_DEPTH)
		return 0;
	return (int32_t)slot;
}

static bool restore(struct frame_shape *shape, enum insn_register reg, int32_t offset)
{
	int32_t slot = shape->slots[reg];

	if (reg == INSN_FP && shape->has_frame_pointer) {
		/* Where the frame pointer is reloaded from tells where sp is. */
		shape->has_frame_pointer = false;
		shape->slots[reg] = 0;
		return set_depth(shape, (int64_t)slot + offset);
	}
	if (slot == slot_at(shape, offset))
		shape->slots[reg] = 0;
	return slot || reg != INSN_RA || shape->depth == FRAME_DEPTH_LOST;
}

static bool apply_effect(struct frame_shape *shape, struct insn_effect effect)
{
	int32_t fp_slot = shape->slots[INSN_FP];

	switch (effect.action) {
	case INSN_ADD_SP:
		return add_to_sp(shape, effect.value);
	case INSN_SP_FROM_FP:
		if (shape->has_frame_pointer)
			return set_depth(shape, (int64_t)fp_slot - effect.value);
		return lose_depth(shape) && fp_slot;
	case INSN_FP_FROM_SP:
		/* Otherwise it is an ordinary register that happens to point into the frame. */
		if (fp_slot == slot_at(shape, effect.value) && fp_slot == shape->slots[INSN_RA] + 8)
			shape->has_frame_pointer = true;
		return true;
	case INSN_LOSE_SP:
		return lose_depth(shape);
	case INSN_LOSE_FP:
		shape->has_frame_pointer = false;
		return true;
	case INSN_SAVE:
		if (!shape->slots[effect.reg])
			shape->slots[effect.reg] = slot_at(shape, effect.value);
		return true;
	case INSN_RESTORE:
		return restore(shape, effect.reg, effect.value);
	case INSN_SET_SCRATCH:
		shape->scratch_register = effect.reg;
		shape->scratch_value = effect.value;
		return true;
	case INSN_ADD_SCRATCH:
		if (!effect.reg || effect.reg != shape->scratch_register)
			return lose_depth(shape);
		return add_to_sp(shape, (int64_t)effect.value * shape->scratch_value);
	case INSN_POP_SCRATCH:
		if (shape->scratch_register == effect.reg + 1)
			return false;
		if (shape->depth == shape->slots[INSN_RA] && !shape->has_frame_pointer &&
		    !shape->scratch_register)
			shape->scratch_register = effect.reg + 1;
		return true;
	case INSN_PUSH_SCRATCH:
		if (shape->scratch_register != effect.reg + 1)
			return true;
		/* It has dropped its arguments, and the caller's sp will be just above. */
		if (shape->depth == FRAME_DEPTH_LOST)
			*shape = frame_shape__at_entry();
		shape->slots[INSN_RA] = shape->depth;
		shape->scratch_register = 0;
		return true;
	default:
		return true;
	}
}

bool frame_shape__apply(struct frame_shape *shape, const struct insn *insn)
{
	bool is_possible = true;

	for (size_t i = 0; i < insn->effect_count; i++)
		is_possible &= apply_effect(shape, insn->effects[i]);
	if (insn->flow == INSN_RETURN && shape->depth != FRAME_DEPTH_LOST)
		is_possible &= frame_shape__is_empty(shape);
	if (holds_return_address(shape))
		is_possible &= insn->flow == INSN_NEXT || insn->flow == INSN_BRANCH ||
			       insn->flow == INSN_TRAP;
	else if (ARCH_X86_64)
		is_possible &= shape->slots[INSN_RA] != 0;
	return is_possible;
}

bool frame_shape__is_empty(const struct frame_shape *shape)
{
	return shape->depth == ARCH_CALL_SIZE && !shape->has_frame_pointer &&
	       !holds_return_address(shape);
}

bool frame_shape__is_lost(const struct frame_shape *shape)
{
	return shape->depth == FRAME_DEPTH_LOST && !shape->has_frame_pointer;
}

bool frame_shape__may_call(const struct frame_shape *shape)
{
	return shape->slots[INSN_RA] && shape->depth % STACK_ALIGNMENT == 0;
}

bool frame_shape__agrees(const struct frame_shape *a, const struct frame_shape *b)
{
	if (ARCH_X86_64 && a->slots[INSN_RA] != b->slots[INSN_RA])
		return false;
	return a->depth == b->depth || (a->has_frame_pointer && b->has_frame_pointer) ||
	       a->depth == FRAME_DEPTH_LOST || b->depth == FRAME_DEPTH_LOST;
}

static uint8_t place_of(const struct frame_shape *shape, enum insn_register reg)
{
	return shape->slots[reg] ? UNWIND_PLACE_CFA : UNWIND_PLACE_SAME;
}

struct unwind_rule frame_shape__to_rule(const struct frame_shape *shape)
{
	struct unwind_rule rule = {
		.kind = UNWIND_KIND_OFFSET,
		.cfa_register = shape->has_frame_pointer ? ARCH_REG_FP : ARCH_REG_SP,
		.cfa_offset = shape->has_frame_pointer ? shape->slots[INSN_FP] : shape->depth,
		.ra_place = place_of(shape, INSN_RA),
		.fp_place = place_of(shape, INSN_FP),
		.bx_place = place_of(shape, INSN_BX),
		.ra_offset = -shape->slots[INSN_RA],
		.fp_offset = -shape->slots[INSN_FP],
		.bx_offset = -shape->slots[INSN_BX],
	};

	if (frame_shape__is_lost(shape))
		return (struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END };
	if (rule.ra_place == UNWIND_PLACE_SAME) {
		rule.ra_place = UNWIND_PLACE_REGISTER;
		rule.ra_offset =
			holds_return_address(shape) ? shape->scratch_register - 1 : ARCH_REG_RA;
	}
	return rule;
}
