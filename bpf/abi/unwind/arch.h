/*
 * What walking a user stack needs to know about x86-64 and arm64, for BPF and user space alike.
 * Registers go by their DWARF numbers.
 */
#pragma once

#include "bpf/abi/types.h"

#define ABI_INLINE static inline __attribute__((always_inline, unused))

#if defined(__TARGET_ARCH_x86) || (defined(__x86_64__) && !defined(__TARGET_ARCH_arm64))

#define ARCH_X86_64 1
#define ARCH_ARM64 0
#define ARCH_ELF_MACHINE 62

/* Bytes below the stack pointer that a function may use, and that a snapshot must include. */
#define ARCH_RED_ZONE 128
/* What a call instruction pushes. */
#define ARCH_CALL_SIZE 8
/* The bits of a saved return address that are address. */
#define ARCH_CODE_MASK (~0ULL)

#define ARCH_REG_COUNT 16 /* a power of two */
#define ARCH_REG_RESULT 0 /* rax */
#define ARCH_REG_BX 3	  /* holds the frame in ld.so's lazy-binding trampolines */
#define ARCH_REG_FP 6
#define ARCH_REG_SP 7
#define ARCH_REG_RA 16 /* a column of the CFI table, but no register */
#define ARCH_REG_PC 16

/* The leading words of the kernel's struct pt_regs. */
struct user_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

ABI_INLINE __u64 user_regs__pc(const struct user_regs *regs)
{
	return regs->ip;
}

ABI_INLINE bool user_regs__in_user_mode(const struct user_regs *regs)
{
	return (regs->cs & 3) == 3;
}

/* False for a 32-bit task. The second selector is that of a paravirtual Xen guest. */
ABI_INLINE bool user_regs__is_native(const struct user_regs *regs)
{
	__u16 selector = (__u16)regs->cs;

	return selector == 0x33 || selector == 0xe033;
}

/*
 * Whether pc is just past a system call instruction, which copies it to rcx. The system call's
 * number alone would not tell: it stays when exec or a restart moves pc.
 */
ABI_INLINE bool user_regs__follows_syscall(const struct user_regs *regs)
{
	return (__s64)regs->orig_ax >= 0 && regs->cx == regs->ip;
}

ABI_INLINE void user_regs__by_number(const struct user_regs *regs, __u64 *numbered)
{
	numbered[0] = regs->ax;
	numbered[1] = regs->dx;
	numbered[2] = regs->cx;
	numbered[3] = regs->bx;
	numbered[4] = regs->si;
	numbered[5] = regs->di;
	numbered[6] = regs->bp;
	numbered[7] = regs->sp;
	numbered[8] = regs->r8;
	numbered[9] = regs->r9;
	numbered[10] = regs->r10;
	numbered[11] = regs->r11;
	numbered[12] = regs->r12;
	numbered[13] = regs->r13;
	numbered[14] = regs->r14;
	numbered[15] = regs->r15;
}

/*
 * A signal frame, as offsets from the stack pointer in the sigreturn trampoline. The ucontext is
 * there, and 40 bytes into it lie r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip.
 */
#define ARCH_SIGNAL_PC_OFFSET (40 + 16 * 8)

ABI_INLINE __u64 arch__signal_offset(__u32 reg)
{
	const __u64 slot_by_nibble = 0x76543210fa89becdULL;

	return 40 + 8 * ((slot_by_nibble >> (4 * reg)) & 15);
}

#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)

#define ARCH_X86_64 0
#define ARCH_ARM64 1
#define ARCH_ELF_MACHINE 183

/* The ABI has none, but Go saves the frame pointer just below the stack pointer. */
#define ARCH_RED_ZONE 16
#define ARCH_CALL_SIZE 0
/* Pointer authentication signs the bits above the 48 that Linux gives a process by default. */
#define ARCH_CODE_MASK ((1ULL << 48) - 1)

#define ARCH_REG_COUNT 32
#define ARCH_REG_RESULT 0
#define ARCH_REG_BX 19 /* the first callee-saved register, as rbx is */
#define ARCH_REG_FP 29
#define ARCH_REG_RA 30 /* the link register */
#define ARCH_REG_SP 31
#define ARCH_REG_PC 32

struct user_regs {
	__u64 x[31];
	__u64 sp, pc, pstate;
};

ABI_INLINE __u64 user_regs__pc(const struct user_regs *regs)
{
	return regs->pc;
}

ABI_INLINE bool user_regs__in_user_mode(const struct user_regs *regs)
{
	return (regs->pstate & 0xf) == 0;
}

ABI_INLINE bool user_regs__is_native(const struct user_regs *regs)
{
	return (regs->pstate & 0x10) == 0;
}

/* These registers do not tell. Rows that end in a system call reach one instruction further. */
ABI_INLINE bool user_regs__follows_syscall(const struct user_regs *regs)
{
	return false;
}

ABI_INLINE void user_regs__by_number(const struct user_regs *regs, __u64 *numbered)
{
	__builtin_memcpy(numbered, regs->x, sizeof(regs->x));
	numbered[ARCH_REG_SP] = regs->sp;
}

/* A siginfo (128 bytes), the ucontext's head (176), a fault address, then x0 to x30, sp and pc. */
#define ARCH_SIGNAL_PC_OFFSET (312 + 32 * 8)

ABI_INLINE __u64 arch__signal_offset(__u32 reg)
{
	return 312 + 8 * (__u64)reg;
}

#else
#error "only x86-64 and arm64 are supported"
#endif

_Static_assert(sizeof(struct user_regs) == (ARCH_X86_64 ? 21 : 34) * sizeof(__u64), "not pt_regs");

ABI_INLINE __u64 user_regs__sp(const struct user_regs *regs)
{
	return regs->sp;
}
