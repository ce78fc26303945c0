/* Where the kernel keeps a system call's number and arguments while it runs. */
#pragma once

#include "vmlinux/regs.h"

#include "bpf/lib/base.bpf.h"

#ifdef __TARGET_ARCH_x86
#define BY_ARCH(x86, arm64) (x86)
#define SYSCALL_NUMBER orig_ax
#define SYSCALL_FIRST di
#define SYSCALL_SECOND si
#define SYSCALL_THIRD dx
#define SYSCALL_FOURTH r10
#define SYSCALL_STACK sp
#define SYSCALL_MODE cs
#define MODE_IS_NATIVE(cs) ((u16)(cs) == 0x33 || (u16)(cs) == 0xe033)
#else
#define BY_ARCH(x86, arm64) (arm64)
#define SYSCALL_NUMBER syscallno
#define SYSCALL_FIRST orig_x0
#define SYSCALL_SECOND user_regs.regs[1]
#define SYSCALL_THIRD user_regs.regs[2]
#define SYSCALL_FOURTH user_regs.regs[3]
#define SYSCALL_STACK user_regs.sp
#define SYSCALL_MODE user_regs.pstate
#define MODE_IS_NATIVE(pstate) (!((pstate)&0x10))
#endif

#define SAVED_REGISTER(regs, name) read_kernel_word((u64) & ((const struct pt_regs *)(regs))->name)

static __always_inline int syscall_number(const struct pt_regs *typed_regs)
{
	return no_kernel_btf ? (int)SAVED_REGISTER(typed_regs, SYSCALL_NUMBER)
			     : (int)typed_regs->SYSCALL_NUMBER;
}

static __always_inline bool syscall_is_native(u64 regs)
{
	u64 mode = SAVED_REGISTER(regs, SYSCALL_MODE);

	return MODE_IS_NATIVE(mode);
}
