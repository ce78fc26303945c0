/* The registers that a task last entered the kernel with. */
#pragma once

#include "vmlinux/regs.h"

#include "bpf/abi/unwind/arch.h"
#include "bpf/lib/kern/task.bpf.h"

enum bpf_func_id___regs {
	BPF_FUNC_task_pt_regs___regs = 1
};

#define SMALLEST_KERNEL_STACK_BYTES 16384
#define LARGEST_KERNEL_STACK_BYTES 65536

/* The helper takes only a typed task. */
static __always_inline bool kernel_has_task_pt_regs(void)
{
	return !no_kernel_btf &&
	       bpf_core_enum_value_exists(enum bpf_func_id___regs, BPF_FUNC_task_pt_regs___regs);
}

/* They end the kernel stack, whose size depends on the configuration. */
static __always_inline void *user_regs_place(struct task_struct *task, u32 stack_bytes)
{
	void *end = BPF_CORE_READ(task, stack) + stack_bytes;

#if ARCH_X86_64
	end -= bpf_core_type_size(struct fred_info); /* 0 if there is no such type */
#endif
	return end - bpf_core_type_size(struct pt_regs);
}

/* Copies them, and returns their address, which holds for the task's life. */
static __always_inline void *find_user_regs(struct task_struct *task, struct user_regs *regs)
{
	void *address;

	if (kernel_has_task_pt_regs()) {
		address = (void *)bpf_task_pt_regs(task);
	} else {
		void *stack = user_regs_place(task, 0);

		for (u32 size = SMALLEST_KERNEL_STACK_BYTES; size <= LARGEST_KERNEL_STACK_BYTES;
		     size *= 2) {
			bpf_probe_read_kernel(regs, sizeof(*regs), stack + size);
			if (user_regs__in_user_mode(regs) && user_regs__is_native(regs) &&
			    user_regs__pc(regs) && (s64)user_regs__pc(regs) > 0)
				return stack + size;
		}
		address = stack + SMALLEST_KERNEL_STACK_BYTES;
	}
	bpf_probe_read_kernel(regs, sizeof(*regs), address);
	return address;
}

/* False if the task has no user stack. */
static __always_inline bool read_user_regs(struct task_struct *task, bool typed,
					   struct user_regs *regs)
{
	if (READ_FIELD(typed, task, flags) & PF_KTHREAD || !READ_FIELD(typed, task, mm))
		return false;
	find_user_regs(task, regs);
	/* An io_uring worker shares the address space, but never runs in it. */
	return user_regs__pc(regs) != 0;
}
