/*
 * A JIT's function has no frame at its very start and end. The frame pointer is then its caller's,
 * and following that would pass over the caller. So it is throughout a shim, which only aligns the
 * stack and calls on, as CPython's trampolines do. Include unwind_step.h first.
 */
#pragma once

#include "bpf/abi/stacks/stacks.h"

/* How far from pc the making or leaving of a frame is looked for. */
#define EDGE_REACH 32

struct edge_code {
	union {
		__u64 words[2 * EDGE_REACH / 8 + 1];
		__u32 instructions[2 * EDGE_REACH / 4 + 2];
		__u8 bytes[2 * EDGE_REACH + 8]; /* pc is at EDGE_REACH */
	};
};

ABI_INLINE void edge__read_code(__u64 pc, struct edge_code *code, void *memory)
{
	for (__u32 i = 0; i < sizeof(code->words) / 8; i++) {
		if (!unwind_read(memory, pc - EDGE_REACH + 8ULL * i, &code->words[i]))
			code->words[i] = 0;
	}
}

/* A shim calls native code. On arm64 it must save the link register, and so makes a frame. */
ABI_INLINE bool edge__may_be_shim(__u64 callee_word)
{
	return ARCH_X86_64 && word__kind(callee_word) == WORD_MODULE;
}

/* add $8, %rsp; ret */
ABI_INLINE bool edge__ends_shim(const __u8 *at)
{
	return ((__u32)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]) == 0x4883c408 &&
	       at[4] == 0xc3;
}

/* By the eight bytes at its return address. */
ABI_INLINE enum unwind_edge edge__of_caller(__u64 next)
{
	return edge__ends_shim((const __u8 *)&next) ? UNWIND_EDGE_SHIM : UNWIND_EDGE_NONE;
}

#if ARCH_X86_64

/* mov %rsp, %rbp, in either encoding */
ABI_INLINE bool edge__sets_frame(const __u8 *at)
{
	__u32 bytes = at[0] << 16 | at[1] << 8 | at[2];

	return bytes == 0x4889e5 || bytes == 0x488bec;
}

/* mov %rbp, %rsp; pop %rbp */
ABI_INLINE bool edge__leaves_frame(const __u8 *at)
{
	__u32 bytes = (__u32)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];

	return bytes == 0x4889ec5d || bytes == 0x488be55d;
}

ABI_INLINE bool edge__is_return(__u8 byte)
{
	return (byte & 0xfe) == 0xc2;
}

/* Bytes are not decoded, so this is only a hint. */
ABI_INLINE bool edge__seems_near(const struct edge_code *code)
{
	for (int i = EDGE_REACH; i < 2 * EDGE_REACH; i++) {
		if (code->bytes[i] == 0x55 && edge__sets_frame(&code->bytes[i + 1]))
			return true;
	}
	for (int i = EDGE_REACH - 4; i >= 0 && !edge__is_return(code->bytes[i + 3]); i--) {
		if (edge__leaves_frame(&code->bytes[i]))
			return true;
	}
	return false;
}

/* A direct call, or an indirect one of any length. */
ABI_INLINE bool edge__follows_call(__u64 address, void *memory)
{
	__u64 before;

	if (!unwind_read(memory, address - 8, &before))
		return false;
	for (int size = 2; size <= 7; size++) {
		if ((before >> 8 * (8 - size) & 0x38ff) == 0x10ff)
			return true;
	}
	return (__u8)(before >> 24) == 0xe8;
}

ABI_INLINE enum unwind_edge edge__find(const struct unwind_state *state, struct edge_code *code,
				       void *memory)
{
	const __u8 *at = &code->bytes[EDGE_REACH];
	__u64 top, fp;

	if (!unwind_read(memory, state->sp, &top))
		return UNWIND_EDGE_NONE;
	edge__read_code(state->pc, code, memory);
	/* Before the end come a call by register, the sub that it undoes, and maybe an endbr64. */
	if (edge__ends_shim(at) || (at[0] == 0xff && edge__ends_shim(at + 2)))
		return UNWIND_EDGE_SHIM;
	if ((at[1] == 0x83 && at[2] == 0xec && at[4] == 0xff && edge__ends_shim(at + 6)) ||
	    (at[0] == 0xf3 && at[6] == 0xec && at[8] == 0xff && edge__ends_shim(at + 10)))
		return UNWIND_EDGE_BARE;
	if (edge__sets_frame(at))
		return unwind__load(&state->fp, memory, &fp) && fp == top ? UNWIND_EDGE_PUSHED
									  : UNWIND_EDGE_NONE;
	if (edge__is_return(at[0]) || (edge__seems_near(code) && edge__follows_call(top, memory)))
		return UNWIND_EDGE_BARE;
	return UNWIND_EDGE_NONE;
}

#else

/* The link register holds the return address if the code ahead makes a frame or returns by it. */
ABI_INLINE bool edge__is_frameless(const struct edge_code *code)
{
	for (int i = EDGE_REACH / 4; i < 2 * EDGE_REACH / 4; i++) {
		__u32 word = code->instructions[i];

		/* stp x29, x30, [sp, #N]!; mov x29, sp; ret */
		if ((word & 0xffc07fff) == 0xa9807bfd || word == 0x910003fd || word == 0xd65f03c0)
			return true;
		/* b or bl; br or blr; anything that may write x29 or x30; no code */
		if ((word & 0x7c000000) == 0x14000000 || word >> 25 == 0x6b ||
		    (word & 0x1f) == ARCH_REG_FP || (word & 0x1f) == ARCH_REG_RA ||
		    (word & 0x3a407c00) == (0x28400000 | ARCH_REG_RA << 10) || !word)
			return false;
	}
	return false;
}

ABI_INLINE enum unwind_edge edge__find(const struct unwind_state *state, struct edge_code *code,
				       void *memory)
{
	edge__read_code(state->pc, code, memory);
	return edge__is_frameless(code) ? UNWIND_EDGE_BARE : UNWIND_EDGE_NONE;
}

#endif
