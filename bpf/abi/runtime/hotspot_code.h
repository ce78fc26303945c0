/*
 * Tells from HotSpot's machine code how far a frame is built. Its compilers write the same few
 * prologues and epilogues for every method. Define runtime_read() first.
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"

enum hotspot_shape {
	HOTSPOT_UNKNOWN,
	HOTSPOT_FRAMELESS, /* as just after a call */
	HOTSPOT_PUSHED,	   /* the frame pointer has been pushed, and no more */
	HOTSPOT_UNSAVED,   /* the frame has its size, but nothing is saved in it */
	HOTSPOT_SIZED,	   /* it has its size, and ends in the frame pointer and return address */
	HOTSPOT_STUB,	   /* hand-written code, which may or may not keep a frame pointer */
	HOTSPOT_VM_LEAF,   /* a stub with no frame that native code calls */
	HOTSPOT_ADAPTER,   /* it moves arguments between compiled and interpreted code */
	HOTSPOT_CALL_STUB, /* the way in from native code */
	HOTSPOT_INTERPRETED,
	HOTSPOT_ENTERING, /* the interpreter has yet to build the frame */
	HOTSPOT_LEAVING,  /* it has taken the frame down */
	HOTSPOT_YIELDING, /* as SIZED: a virtual thread's frames are being moved to the heap */
	HOTSPOT_BARRIER,  /* no code: the place of those frames */
	HOTSPOT_THAWING,  /* a stub that is bringing some back */
};

#if ARCH_X86_64

/* The interpreter's registers on the way into and out of a method. */
#define HOTSPOT_REG_METHOD 3
#define HOTSPOT_REG_ENTRY_RETURN 0
#define HOTSPOT_REG_ENTRY_SP 13
#define HOTSPOT_REG_EXIT_RETURN 13
#define HOTSPOT_REG_EXIT_SP 3
#define HOTSPOT_REG_BYTECODE 13
#define HOTSPOT_REG_THREAD 15
/* Below an interpreted frame's pointer. */
#define HOTSPOT_BYTECODE_SLOT 64

/* Whether the bytes from the lowest one up start with an opcode of that size. */
#define X86_STARTS(bytes, size, opcode) (((bytes) & ((1ULL << 8 * (size)) - 1)) == (opcode))

#define X86_PUSH_RBP 0x55
#define X86_POP_RBP 0x5d
#define X86_RET 0xc3
#define X86_CALL 0xe8
#define X86_JA 0x870f
#define X86_JMP_RCX 0xe1ff
#define X86_LOAD_RCX_FROM_METHOD 0x4b8b48
#define X86_CALL_R10 0xd2ff41
#define X86_MOV_RBP_RSP 0xec8b48
#define X86_SUB_RSP_8 0xec8348
#define X86_SUB_RSP_32 0xec8148
#define X86_STACK_BANG 0x248489
#define X86_CMP_RSP_POLL_8 0x673b49
#define X86_CMP_RSP_POLL_32 0xa73b49
#define X86_SAVE_RBP_8 0x246c8948
#define X86_SAVE_RBP_32 0x24ac8948
#define X86_TEST_PAGE 0x0585
#define X86_TEST_R10_AND_RET 0xc3028541
#define X86_LOAD_R10_FROM_THREAD 0x978b4d
#define X86_LOAD_R10 0xba49
#define X86_ADD_RSP_8 0xc48348
#define X86_ADD_RSP_32 0xc48148

/* It writes below the stack pointer. The same opcode saves a register in a large frame. */
ABI_INLINE bool hotspot__bangs_stack(__u64 bytes)
{
	return X86_STARTS(bytes, 3, X86_STACK_BANG) && (__s32)(bytes >> 24) < 0;
}

/* Before release 16, a method reads a page between taking its frame down and returning. */
ABI_INLINE bool hotspot__polls_page(__u64 before, __u64 next)
{
	if (X86_STARTS(next, 4, X86_TEST_R10_AND_RET) ||
	    (X86_STARTS(next, 2, X86_TEST_PAGE) && X86_STARTS(next >> 48, 1, X86_RET)))
		return true;
	return (X86_STARTS(next, 3, X86_LOAD_R10_FROM_THREAD) ||
		X86_STARTS(next, 2, X86_LOAD_R10)) &&
	       before >> 56 == X86_POP_RBP &&
	       (X86_STARTS(before >> 24, 3, X86_ADD_RSP_8) ||
		X86_STARTS(before, 3, X86_ADD_RSP_32));
}

/* For a compiled method that was interrupted at pc. */
ABI_INLINE enum hotspot_shape hotspot__shape_at(__u64 pc, void *memory)
{
	__u64 code[2];

	if (!runtime_read(memory, pc - 8, code, sizeof(code)))
		return HOTSPOT_UNKNOWN;

	__u64 before = code[0], next = code[1];

	if (X86_STARTS(next, 3, X86_SUB_RSP_8) || X86_STARTS(next, 3, X86_SUB_RSP_32)) {
		if (before >> 56 == X86_PUSH_RBP || before >> 40 == X86_MOV_RBP_RSP)
			return HOTSPOT_PUSHED;
		return hotspot__bangs_stack(before >> 8) ? HOTSPOT_FRAMELESS : HOTSPOT_SIZED;
	}
	if (X86_STARTS(next, 1, X86_POP_RBP) ||
	    (X86_STARTS(next, 3, X86_MOV_RBP_RSP) && before >> 56 == X86_PUSH_RBP))
		return HOTSPOT_PUSHED;
	if (X86_STARTS(next, 4, X86_SAVE_RBP_8) || X86_STARTS(next, 4, X86_SAVE_RBP_32))
		return X86_STARTS(before >> 8, 3, X86_SUB_RSP_32) ? HOTSPOT_UNSAVED : HOTSPOT_SIZED;
	if (X86_STARTS(next, 1, X86_RET) || hotspot__bangs_stack(next) ||
	    X86_STARTS(next, 3, X86_CMP_RSP_POLL_8) || X86_STARTS(next, 3, X86_CMP_RSP_POLL_32) ||
	    (X86_STARTS(next, 1, X86_PUSH_RBP) && hotspot__bangs_stack(before >> 8)) ||
	    (X86_STARTS(next, 2, X86_JA) && X86_STARTS(next >> 48, 1, X86_RET)) ||
	    hotspot__polls_page(before, next))
		return HOTSPOT_FRAMELESS;
	return HOTSPOT_SIZED;
}

ABI_INLINE bool hotspot__ends_adapter(__u64 pc, void *memory)
{
	__u32 next;

	return runtime_read(memory, pc, &next, sizeof(next)) &&
	       (X86_STARTS(next, 2, X86_JMP_RCX) || X86_STARTS(next, 3, X86_LOAD_RCX_FROM_METHOD));
}

/* What compiled code has pushed around a call that returns to pc. */
ABI_INLINE __u64 hotspot__pushed_for_call(__u64 pc, void *memory)
{
	return 0;
}

/* Whether the instruction before pc can have called into that range. */
ABI_INLINE bool hotspot__calls(__u64 pc, __u64 start, __u64 size, void *memory)
{
	__u64 before;

	if (!runtime_read(memory, pc - 8, &before, sizeof(before)))
		return false;
	return before >> 40 == X86_CALL_R10 ||
	       (X86_STARTS(before >> 24, 1, X86_CALL) && pc + (__s32)(before >> 32) - start < size);
}

#else

#define HOTSPOT_REG_METHOD 12
#define HOTSPOT_REG_ENTRY_RETURN ARCH_REG_RA
/* Not used: only an interpreted caller, which needs no stack pointer, is found from an entry. */
#define HOTSPOT_REG_ENTRY_SP ARCH_REG_SP
#define HOTSPOT_REG_EXIT_RETURN ARCH_REG_RA
#define HOTSPOT_REG_EXIT_SP ARCH_REG_SP
#define HOTSPOT_REG_BYTECODE 22
#define HOTSPOT_REG_THREAD 28
#define HOTSPOT_BYTECODE_SLOT 72

#define A64_IS(instruction, name) (((instruction)&name##_MASK) == (name))

#define A64_RET 0xd65f03c0
#define A64_PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define A64_POP_RECORD 0xa8c17bfd
#define A64_STACK_BANG 0xf900013f   /* str xzr, [x9] */
#define A64_STACK_BANG_8 0xf8296bff /* release 8's: str xzr, [sp, x9] */
#define A64_NOP 0xd503201f
#define A64_MOV_NEGATIVE_X9 0x92800009
#define A64_MOV_NEGATIVE_X9_MASK 0xff80001f
#define A64_MOV_UPPER_X9 0xf2a00009 /* movk x9, #N, lsl #16 */
#define A64_MOV_UPPER_X9_MASK 0xffe0001f
#define A64_CMP_SP_POLL 0xeb2863ff
#define A64_READ_PAGE 0xb940011f /* ldr wzr, [x8] */
#define A64_ADD_SP 0x910003ff
#define A64_ADD_SP_MASK 0xff8003ff
#define A64_CALL_X8 0xd63f0100
#define A64_DROP_PAIR 0x910043ff   /* add sp, sp, #16 */
#define A64_POP_SCRATCH 0xa8c133e8 /* ldp x8, x12, [sp], #16 */
#define A64_SAVE_RECORD 0xa9007bfd
#define A64_SAVE_RECORD_MASK 0xffc07fff
#define A64_SUB_SP 0xd10003ff
#define A64_SUB_SP_MASK 0xff8003ff
#define A64_SET_FP 0x910003fd
#define A64_SET_FP_MASK 0xffc003ff
#define A64_CALL 0x94000000
#define A64_CALL_MASK 0xfc000000

ABI_INLINE enum hotspot_shape hotspot__shape_at(__u64 pc, void *memory)
{
	__u32 code[3];

	if (!runtime_read(memory, pc - 4, code, sizeof(code)))
		return HOTSPOT_UNKNOWN;

	__u32 before = code[0], next = code[1], after = code[2];

	if (before == A64_PUSH_RECORD || next == A64_POP_RECORD)
		return HOTSPOT_PUSHED;
	if (A64_IS(next, A64_SAVE_RECORD))
		return HOTSPOT_UNSAVED;
	if (A64_IS(next, A64_SUB_SP) && A64_IS(after, A64_SAVE_RECORD))
		return HOTSPOT_FRAMELESS;
	if (next == A64_RET || next == A64_PUSH_RECORD || next == A64_STACK_BANG ||
	    after == A64_STACK_BANG || before == A64_CMP_SP_POLL || next == A64_CMP_SP_POLL ||
	    after == A64_CMP_SP_POLL)
		return HOTSPOT_FRAMELESS;
	/* Its distance takes one instruction or two, after the method's opening nop. */
	if (next == A64_STACK_BANG_8 || after == A64_STACK_BANG_8 ||
	    (before == A64_NOP && A64_IS(next, A64_MOV_NEGATIVE_X9) &&
	     A64_IS(after, A64_MOV_UPPER_X9)))
		return HOTSPOT_FRAMELESS;
	/* Before release 16, a method reads a page between taking its frame down and returning. */
	if ((next == A64_READ_PAGE && after == A64_RET) ||
	    (after == A64_READ_PAGE && (A64_IS(before, A64_ADD_SP) || before == A64_POP_RECORD)))
		return HOTSPOT_FRAMELESS;
	return HOTSPOT_SIZED;
}

ABI_INLINE bool hotspot__ends_adapter(__u64 pc, void *memory)
{
	return false;
}

ABI_INLINE __u64 hotspot__pushed_for_call(__u64 pc, void *memory)
{
	__u32 next;

	return runtime_read(memory, pc, &next, sizeof(next)) &&
			       (next == A64_DROP_PAIR || next == A64_POP_SCRATCH)
		       ? 16
		       : 0;
}

ABI_INLINE bool hotspot__calls(__u64 pc, __u64 start, __u64 size, void *memory)
{
	__u32 before;

	if (!runtime_read(memory, pc - 4, &before, sizeof(before)))
		return false;
	return before == A64_CALL_X8 ||
	       (A64_IS(before, A64_CALL) && pc - 4 + ((__s32)(before << 6) >> 4) - start < size);
}

#endif
