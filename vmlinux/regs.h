/* Saved registers, under the names that libbpf's PT_REGS macros use. Their layout is an ABI. */
#pragma once

#include "vmlinux/types.h"

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long orig_ax, ip, cs, flags, sp, ss;
};

/* Only a kernel built for FRED has it. It lies between the registers and the end of the stack. */
struct fred_info {
	unsigned long edata;
};
#else
struct user_pt_regs {
	u64 regs[31], sp, pc, pstate;
};

struct pt_regs {
	struct user_pt_regs user_regs;
	u64 orig_x0;
	s32 syscallno;
};
#endif
