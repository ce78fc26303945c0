/* Tells a sleep that a signal cut short from one that was for a signal. */
#pragma once

#include "vmlinux/syscall.h"

#include "bpf/lib/kern/syscall_registers.bpf.h"

#define TIF_RESTORE_SIGMASK 20 /* arm64 */

#define SYS_PAUSE 34 /* x86 */
#define SYS_WAIT4 BY_ARCH(61, 260)
#define SYS_WAITID BY_ARCH(247, 95)
#define SYS_SIGSUSPEND BY_ARCH(130, 133)
#define SYS_SIGTIMEDWAIT BY_ARCH(128, 137)

typedef struct {
	unsigned long sig[1];
} RELOCATED sigset_t___word;

struct sigpending___set {
	sigset_t___word signal;
} RELOCATED;

struct signal_struct___pending {
	struct sigpending___set shared_pending;
} RELOCATED;

struct task_struct___signals {
	unsigned int restore_sigmask : 1;
	struct signal_struct___pending *signal;
	sigset_t___word blocked;
	struct sigpending___set pending;
} RELOCATED;

/* Not by TIF_SIGPENDING, whose number differs between releases. */
static __always_inline bool has_signal(struct task_struct *task)
{
	struct task_struct___signals *signals = (void *)task;
	u64 pending = BPF_CORE_READ(signals, pending.signal.sig[0]) |
		      BPF_CORE_READ(signals, signal, shared_pending.signal.sig[0]);

	return pending && pending & ~BPF_CORE_READ(signals, blocked.sig[0]);
}

/* As in a pselect() that lets signals in only while it sleeps. */
static __always_inline bool has_passing_mask(struct task_struct *task)
{
	struct task_struct___signals *signals = (void *)task;

	if (bpf_core_field_exists(signals->restore_sigmask))
		return BPF_CORE_READ_BITFIELD_PROBED(signals, restore_sigmask);
	return BPF_CORE_READ((struct task_struct___mode *)task, thread_info.flags) >>
		       TIF_RESTORE_SIGMASK &
	       1;
}

/* For a thread that has not run since it slept. */
static __always_inline bool waits_for_signal(struct task_struct *task, u64 regs)
{
	int number = SAVED_REGISTER(regs, SYSCALL_NUMBER);

	return number == SYS_WAIT4 || number == SYS_WAITID || number == SYS_SIGSUSPEND ||
	       number == SYS_SIGTIMEDWAIT || BY_ARCH(number == SYS_PAUSE, false) ||
	       has_passing_mask(task);
}
