/* The running task and its system call, for programs at sys_enter and sys_exit. */
#pragma once

#include "vmlinux/syscall.h"

#include "bpf/lib/kern/syscall_registers.bpf.h"
#include "bpf/lib/kern/task.bpf.h"

#define MAX_ERRNO 4095

/* Such a call has other numbers and registers. On x86-64, any program can make one. */
static __always_inline bool call_is_32_bit(struct task_struct *task, bool typed)
{
	struct task_struct___mode *mode = (void *)task;

#ifdef __TARGET_ARCH_x86
	return READ_FIELD(typed, mode, thread_info.status) & TS_COMPAT;
#else
	return READ_FIELD(typed, mode, thread_info.flags) >> TIF_32BIT & 1;
#endif
}

/* Opaque, or the compiler makes one load at a varying offset, which the verifier refuses. */
#define CALL_REGISTER(regs, name)                                                                  \
	({                                                                                         \
		u64 word_ = no_kernel_btf ? SAVED_REGISTER(regs, name) : (regs)->name;             \
		OPAQUE(word_);                                                                     \
		word_;                                                                             \
	})

/* The kernel keeps these until the call has ended, unless it is an exec that works. */
struct call_arguments {
	u64 at[4];
};

static __always_inline struct call_arguments call_arguments(const struct pt_regs *regs,
							    bool is_32_bit)
{
	u64 mask = is_32_bit ? 0xffffffff : ~0ULL;

#ifdef __TARGET_ARCH_x86
	if (is_32_bit)
		return (struct call_arguments){
			{ CALL_REGISTER(regs, bx) & mask, CALL_REGISTER(regs, cx) & mask,
			  CALL_REGISTER(regs, dx) & mask, CALL_REGISTER(regs, si) & mask }
		};
#endif
	return (struct call_arguments){ { CALL_REGISTER(regs, SYSCALL_FIRST) & mask,
					  CALL_REGISTER(regs, SYSCALL_SECOND) & mask,
					  CALL_REGISTER(regs, SYSCALL_THIRD) & mask,
					  CALL_REGISTER(regs, SYSCALL_FOURTH) & mask } };
}

/* 0 for a call that worked. */
static __always_inline u32 call_errno(long result)
{
	return (u64)result >= (u64)-MAX_ERRNO ? -result : 0;
}

static __always_inline u32 task_parent_tgid(struct task_struct *task)
{
	return task_tgid_of(BPF_CORE_READ(task, real_parent), false);
}
