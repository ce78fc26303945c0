/*
 * How to get from a frame to its caller's. The CFA (canonical frame address) is the caller's stack
 * pointer; the return address and the saved registers are found from it.
 */
#pragma once

#include "bpf/abi/types.h"

/* Rules are built and published for a chunk of a file at a time, or for a piece of one. */
#define UNWIND_CHUNK_BITS 16
#define UNWIND_PIECE_BITS 12

enum unwind_kind {
	/* Nothing is known of this code: try the frame pointer. */
	UNWIND_KIND_FRAME_POINTER,
	/* CFA = cfa_register + cfa_offset */
	UNWIND_KIND_OFFSET,
	/* CFA = *(cfa_register + cfa_offset + index_register * index_scale) + cfa_addend */
	UNWIND_KIND_LOAD,
	/* As OFFSET, plus 8 from byte plt_threshold of each 16-byte slot on. */
	UNWIND_KIND_PLT,
	/* Just after clone(): the root in the child, where the result is 0, else as OFFSET. */
	UNWIND_KIND_CLONE,
	/* The sigreturn trampoline: the kernel saved every register on the stack. */
	UNWIND_KIND_SIGNAL,
	/* The outermost frame of a thread. */
	UNWIND_KIND_ROOT,
	/* The caller cannot be found, and the frame pointer would mislead. */
	UNWIND_KIND_DEAD_END,
};

/* Where the caller's value of a register is. */
enum unwind_place {
	UNWIND_PLACE_SAME,     /* still in that register */
	UNWIND_PLACE_CFA,      /* in memory, at CFA + offset */
	UNWIND_PLACE_BASE,     /* in memory, at cfa_register + offset */
	UNWIND_PLACE_REGISTER, /* in the register whose number is the offset */
	UNWIND_PLACE_LOST,
};

/* The caller made no call: a runtime pushed the address at which it was interrupted. */
#define UNWIND_FLAG_INJECTED 1U
/* The rule leads to the caller's caller. */
#define UNWIND_FLAG_SKIPS_CALLER 2U

/* Unused fields are zero, so rules compare as bytes. All zeroes means "use the frame pointer". */
struct unwind_rule {
	__u8 kind; /* enum unwind_kind */
	__u8 cfa_register;
	__u8 index_register;
	__u8 index_scale; /* 0 for no index */
	__u8 plt_threshold;
	__u8 ra_place, fp_place, bx_place; /* enum unwind_place */
	__s32 cfa_offset;
	__s32 cfa_addend;
	__s32 ra_offset, fp_offset, bx_offset;
	__u32 flags;
};

_Static_assert(sizeof(struct unwind_rule) == 32, "a rule has no padding");
