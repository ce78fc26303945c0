/* What a function has done to its frame so far, followed instruction by instruction. */
#pragma once

#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/unwind/insn.h"

#define FRAME_DEPTH_LOST (-1)

/* It has no padding, so shapes compare as bytes. */
struct frame_shape {
	int32_t depth;			    /* the CFA minus sp, or FRAME_DEPTH_LOST */
	int32_t slots[INSN_REGISTER_COUNT]; /* how far below the CFA each is saved, or 0 */
	int32_t scratch_value;
	uint16_t scratch_register;  /* 0 for none. On x86-64, one more than the return address's */
	uint16_t has_frame_pointer; /* it points at its own slot, just below the return address */
};

/* At a function's first instruction. */
struct frame_shape frame_shape__at_entry(void);

/* False if no function of this shape could run the instruction: it would break its caller. */
bool frame_shape__apply(struct frame_shape *shape, const struct insn *insn);

/* Whether nothing but the return address, if that, is on the stack. */
bool frame_shape__is_empty(const struct frame_shape *shape);
/* Whether neither sp nor a frame pointer leads to the CFA. */
bool frame_shape__is_lost(const struct frame_shape *shape);
/* Whether the ABI lets a function call another from this shape. */
bool frame_shape__may_call(const struct frame_shape *shape);
/* Whether two paths may meet with these shapes. */
bool frame_shape__agrees(const struct frame_shape *a, const struct frame_shape *b);

struct unwind_rule frame_shape__to_rule(const struct frame_shape *shape);
