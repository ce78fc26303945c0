/* Where a stack walk stands. unwind_step.h advances it. */
#pragma once

#include "bpf/abi/unwind/arch.h"

enum unwind_value_form {
	UNWIND_VALUE_LOST,
	UNWIND_VALUE_KNOWN,
	UNWIND_VALUE_IN_MEMORY, /* `word` is its address */
};

struct unwind_value {
	__u64 word;
	__u64 form; /* enum unwind_value_form */
};

/* How much of its frame a function has at its very start or end. See unwind_edge.h. */
enum unwind_edge {
	UNWIND_EDGE_NONE, /* all of it, as far as is known */
	UNWIND_EDGE_BARE,
	UNWIND_EDGE_PUSHED, /* only the caller's frame pointer */
	UNWIND_EDGE_SHIM,   /* one word of padding, which is all that it ever has */
};

/* A walk that has left the stack, for frames that a runtime keeps in pieces in its heap. */
struct unwind_detour {
	__u64 resume;	 /* where it goes back to; 0 while it is on the stack */
	__u64 end, next; /* of the piece that it is in; the one after that */
	__u64 leaving;	 /* a return address, if frames are just being moved there */
};

struct unwind_state {
	__u64 pc, sp;
	struct unwind_value fp, bx;
	__u8 after_call;    /* pc is just past the instruction that this frame is in */
	__u8 is_innermost;  /* the frame was interrupted, by the kernel or by a signal */
	__u8 has_registers; /* those of the last interruption still hold */
	__u8 sp_is_bound;   /* the real stack pointer is at or above sp */
	__u32 edge;	    /* enum unwind_edge, for a frame that has no rule */
	__u64 signal_frame; /* where those registers are, or 0 for the array below */
	__u64 registers[ARCH_REG_COUNT];
	struct unwind_detour detour;
};

ABI_INLINE void unwind_state__start(struct unwind_state *state, const struct user_regs *regs)
{
	user_regs__by_number(regs, state->registers);
	state->pc = user_regs__pc(regs);
	state->sp = user_regs__sp(regs);
	state->fp = (struct unwind_value){ state->registers[ARCH_REG_FP], UNWIND_VALUE_KNOWN };
	state->bx = (struct unwind_value){ state->registers[ARCH_REG_BX], UNWIND_VALUE_KNOWN };
	state->after_call = user_regs__follows_syscall(regs);
	state->is_innermost = true;
	state->has_registers = true;
	state->sp_is_bound = false;
	state->edge = UNWIND_EDGE_NONE;
	state->signal_frame = 0;
	state->detour = (struct unwind_detour){};
}

/* The address that names the frame and picks its rule. A call can be a function's last byte. */
ABI_INLINE __u64 unwind_state__code_address(const struct unwind_state *state)
{
	return state->pc - state->after_call;
}
