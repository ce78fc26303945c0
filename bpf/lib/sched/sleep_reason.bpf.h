/* Why a thread sleeps, from its flags and the system call that it is in. It takes no stack. */
#pragma once

#include "vmlinux/fs.h"

#include "bpf/abi/sched/tstates.h"
#include "bpf/lib/kern/task.bpf.h"
#include "bpf/lib/unwind/user_regs.bpf.h"

const volatile struct call_kinds call_kinds;

DEFINE_MAP(regs_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct user_regs, 1, 0);

/* A typed task's one-bit field, false where the kernel lacks it. */
#define TASK_BIT(task, field)                                                                      \
	(bpf_core_field_exists((task)->field) &&                                                   \
	 (no_kernel_btf ? BPF_CORE_READ_BITFIELD_PROBED(task, field)                               \
			: BPF_CORE_READ_BITFIELD(task, field)))

/* The part of struct pt_regs that says how the thread entered the kernel. */
#if ARCH_X86_64
struct kernel_entry {
	u64 argument;
	s64 syscall;
	u64 ip;
	u16 cs;
};
#define KERNEL_ENTRY_OFFSET __builtin_offsetof(struct pt_regs, di)
#define entry_is_native(entry) ((entry)->cs != 0x23)
#else
struct kernel_entry {
	u64 pstate;
	u64 argument;
	s32 syscall;
};
#define KERNEL_ENTRY_OFFSET __builtin_offsetof(struct user_pt_regs, pstate)
#define entry_is_native(entry) (!((entry)->pstate & 0x10))
#endif

static __always_inline enum time_state descriptor_reason(struct task_struct *task, u32 fd)
{
	struct fdtable *table = READ_TYPED(task, files, fdt);
	struct file *file;

	if (fd >= READ_TYPED(table, max_fds) ||
	    bpf_probe_read_kernel(&file, sizeof(void *), READ_TYPED(table, fd) + fd) || !file)
		return STATE_OTHER;
	switch (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) {
	case S_IFSOCK:
	case S_IFIFO:
		return STATE_IO;
	case S_IFCHR:
	case 0: /* eventfd, timerfd, signalfd, inotify */
		return STATE_SLEEP;
	default:
		return STATE_DISK;
	}
}

/*
 * The restart block is a union, for a futex wait, a poll or a sleep, and the call has kept its
 * first argument. Only the first two save that argument, and a poll has 0 or 1 in place of the
 * flags.
 */
static __always_inline bool resumes_futex_wait(struct task_struct *task, u64 argument)
{
	return (u64)BPF_CORE_READ(task, restart_block.futex.uaddr) == argument &&
	       BPF_CORE_READ(task, restart_block.futex.flags) > 1;
}

static __always_inline enum time_state call_reason(struct task_struct *task, u32 state,
						   const struct kernel_entry *entry)
{
	u64 number = entry->syscall;
	bool is_interruptible = !(state & TASK_UNINTERRUPTIBLE);
	enum call_kind kind = CALL_OTHER;

	OPAQUE(number);
	if (number < MAX_SYSCALLS && entry_is_native(entry))
		kind = call_kinds.by_number[number];
	if (kind == CALL_RESTARTED)
		kind = resumes_futex_wait(task, entry->argument) ? CALL_LOCK : CALL_IDLE;
	/* Before the next test, since io_uring calls any wait for its ring an I/O wait. */
	if (kind == CALL_IDLE && is_interruptible)
		return STATE_SLEEP;
	if (kind == CALL_STORAGE || TASK_BIT(task, in_iowait))
		return STATE_DISK;
	if (kind == CALL_LOCK)
		return STATE_LOCK;
	if (kind == CALL_NETWORK)
		return STATE_IO;
	if (kind != CALL_DESCRIPTOR)
		return STATE_OTHER;

	enum time_state reason = descriptor_reason(task, entry->argument);

	/* Files such as /proc/kmsg wait for events, and a device may wait for its hardware. */
	if (reason == STATE_DISK && is_interruptible)
		return STATE_OTHER;
	return reason == STATE_SLEEP && !is_interruptible ? STATE_OTHER : reason;
}

/* By cgroup v1. The v2 freezer has a bit of its own. */
static __always_inline bool task_is_frozen(struct task_struct *task, u32 state)
{
	return state & TASK_FROZEN ||
	       (READ_TYPED(task, flags) & (PF_FROZEN | PF_KTHREAD)) == PF_FROZEN;
}

/* *regs_address starts as 0, and is the caller's to keep for the thread. */
static __always_inline enum time_state sleep_reason(struct task_struct *task, u32 state,
						    bool wants_kernel_lock, u64 *regs_address)
{
	struct kernel_entry entry;

	/* A parent that waits in vfork has the cgroup freezer's mark too, but is uninterruptible.
	 */
	if (state & (TASK_STOPPED | TASK_TRACED) || task_is_frozen(task, state) ||
	    (TASK_BIT(task, frozen) && !(state & TASK_UNINTERRUPTIBLE)))
		return STATE_STOPPED;
	if (TASK_BIT(task, in_memstall))
		return STATE_PAGING;
	if (wants_kernel_lock ||
	    (bpf_core_field_exists(task->blocked_on) && READ_TYPED(task, blocked_on)))
		return STATE_LOCK;
	if (READ_TYPED(task, flags) & (PF_KTHREAD | PF_IO_WORKER)) {
		if (TASK_BIT(task, in_iowait))
			return STATE_DISK;
		return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
			       ? STATE_OTHER
			       : STATE_SLEEP;
	}
	if (READ_TYPED(task, flags) & PF_MEMALLOC)
		return STATE_PAGING;
	if (!*regs_address) {
		struct user_regs *scratch = array_at(&regs_scratch, 0);

		if (scratch)
			*regs_address = (u64)find_user_regs(task, scratch);
	}
	if (bpf_probe_read_kernel(&entry, sizeof(entry),
				  (void *)(*regs_address + KERNEL_ENTRY_OFFSET)))
		return STATE_OTHER;
	if (entry.syscall >= 0)
		return call_reason(task, state, &entry);
	/* Outside a system call, a thread that is not dying sleeps only for a page fault. */
	return READ_TYPED(task, flags) & PF_EXITING ? STATE_OTHER : STATE_PAGING;
}
