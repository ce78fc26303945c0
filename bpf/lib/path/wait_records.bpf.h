/*
 * Turns each wait of the target's threads into one record, which is written as the wait ends. It
 * holds the wait's start and its waker, so a wait of any length is whole while its end is kept.
 */
#pragma once

#define WAITS_BLOCKED_STACK
#include "bpf/lib/sched/sched_accounts.bpf.h"
#include "bpf/lib/sched/wait_state.bpf.h"

struct thread_state {
	struct wait_state wait;
	u64 woken_ns; /* 0 until then */
	u32 waker_tid, waker_run, waker_tgid;
	u8 waker;
	bool is_new, is_signalled;
	struct throttling throttling; /* when it became runnable */
	u64 resumed_ns, waited_ns;    /* of its last wait */
	u64 slept_ns;		      /* of the last that was no preemption */
	u64 regs_address;
	char waker_comm[COMM_SIZE];
};

#include "bpf/lib/path/interrupts.bpf.h"
#include "bpf/lib/path/signals.bpf.h"
#include "bpf/lib/sched/sleep_reason.bpf.h"

/* A thread can be woken on its way to sleep, this long before it leaves the CPU. */
#define EARLY_WAKEUP_NS 1000000

static __always_inline void thread_becomes_runnable(struct thread_state *thread,
						    struct task_struct *task)
{
	if (recorder_config.has_accounts)
		thread->throttling = throttling_of(READ_TYPED(task, se.cfs_rq));
}

static __always_inline enum waker waker_identify(struct thread_state *thread, bool is_by_packet,
						 bool wants_name)
{
	struct task_struct *task = thread_current();
	bool typed = has_task_storage;
	u32 flags = READ_FIELD(typed, task, flags);

	/* Such as a tunnel's worker, which only passes the packet on. */
	if (is_by_packet && flags & PF_KTHREAD)
		return WAKER_NETWORK;
	thread->waker_tid = task_tid_of(task, typed);
	thread->waker_tgid = task_tgid_of(task, typed);
	thread->waker_run = READ_FIELD(typed, task, nvcsw) + READ_FIELD(typed, task, nivcsw);
	if (wants_name)
		bpf_core_read(thread->waker_comm, COMM_SIZE, &task->comm);
	if (!filter_accepts_task(task, typed) || task_is_tracer(task, typed) || !thread->waker_tid)
		return is_by_packet ? WAKER_STRANGERS_PACKET : WAKER_STRANGER;
	if (is_by_packet)
		return WAKER_THREADS_PACKET;
	if (flags & PF_KTHREAD)
		return WAKER_KERNEL_THREAD;
	return flags & PF_EXITING ? WAKER_EXITING_THREAD : WAKER_THREAD;
}

static __always_inline void thread_wakes(struct thread_state *thread, struct task_struct *task)
{
	u64 now_ns = bpf_ktime_get_ns();
	enum waker waker = waker_context();

	/* One that was preempted on its way to sleep has been runnable all along. */
	if (thread->wait.preempted && wait_is_open(&thread->wait, task))
		return;
	thread->waker_comm[0] = 0;
	thread->is_signalled = false;
	if (waker >= WAKER_THREAD) {
		bool is_long = now_ns - thread->wait.since_ns >= recorder_config.long_ns;

		if (is_long && waker == WAKER_THREAD && !(task_state(task) & TASK_UNINTERRUPTIBLE))
			thread->is_signalled = has_signal(task);
		waker = waker_identify(thread, waker == WAKER_THREADS_PACKET, is_long);
	}
	thread->waker = waker;
	thread->woken_ns = now_ns;
	thread_becomes_runnable(thread, task);
}

static __always_inline void thread_leaves(struct thread_state *thread, struct task_struct *task,
					  u32 state, u64 now_ns)
{
	wait_open(&thread->wait, task, now_ns, state);
	thread->is_new = false;
	if (!state)
		thread_becomes_runnable(thread, task);
}

static __always_inline u64 wait_left_ns(const struct thread_state *thread, struct task_struct *task)
{
	if (!wait_is_open(&thread->wait, task))
		return LEFT_UNSEEN;
	if (thread->is_new)
		return LEFT_BEFORE_BIRTH;
	return thread->wait.since_ns == SINCE_UNKNOWN ? recording.start_ns : thread->wait.since_ns;
}

/* The record has its time. Returns whether the wait is a long one. */
static __always_inline bool wait_describe(struct record *record, struct thread_state *thread,
					  struct task_struct *task)
{
	u64 left_ns = wait_left_ns(thread, task), woken_ns = thread->woken_ns;

	record->kind = RECORD_WAIT;
	record_name(record, task, true);
	record->wait.left_ns = left_ns;
	if (left_ns && thread->wait.preempted) {
		record->waker = WAKER_PREEMPTED;
		record->wait.woken_ns = left_ns;
	} else if (woken_ns && woken_ns + EARLY_WAKEUP_NS >= left_ns) {
		record->waker = thread->waker;
		record->wait.woken_ns = woken_ns > left_ns ? woken_ns : left_ns;
		record->wait.waker_tid = thread->waker_tid;
		record->wait.waker_run =
			thread->waker >= WAKER_THREAD ? thread->waker_run : thread->waker_tgid;
	} else {
		record->wait.woken_ns = record->ns;
	}

	bool is_long = record->ns - left_ns >= recorder_config.long_ns;

	if (is_long && !thread->wait.preempted && !thread->is_new) {
		record->reason =
			sleep_reason(task, thread->wait.state, false, &thread->regs_address);
		if (woken_ns && thread->is_signalled)
			record->is_interrupted = !waits_for_signal(task, thread->regs_address);
	} else {
		record->reason = TASK_BIT(task, in_iowait) ? STATE_DISK : STATE_OTHER;
	}
	return is_long;
}

/* From the first argument of the call. A condition variable has two futexes, side by side. */
static __always_inline u32 wait_object(const struct thread_state *thread)
{
	u64 argument;

	if (!thread->regs_address || thread->wait.preempted)
		return 0;
	argument = read_kernel_word(thread->regs_address + KERNEL_ENTRY_OFFSET +
				    __builtin_offsetof(struct kernel_entry, argument));
	return hash_word(1, argument >> 16 ? argument >> 3 : argument) | 1;
}

/* Turns a long wait's record into that of its details. */
static __always_inline void wait_detail(struct record *record, const struct thread_state *thread,
					struct task_struct *task, u32 cpu)
{
	bool was_runnable = record->wait.woken_ns < record->ns;
	s64 throttled_ns = 0;

	if (recorder_config.has_accounts && was_runnable) {
		struct throttling now = throttling_of(READ_TYPED(task, se.cfs_rq));

		throttled_ns = throttled_between(&thread->throttling, &now);
	}
	record->kind = RECORD_DETAIL;
	record->tgid = thread->waker_tgid;
	__builtin_memcpy(record->comm, thread->waker_comm, COMM_SIZE);
	record->detail.throttled_ns = throttled_ns > 0 ? throttled_ns : 0;
	record->detail.cpu = cpu;
	record->detail.object = wait_object(thread);
}

/* The thread has the CPU. Returns whether it had waited for long. */
static __noinline bool wait_end(struct thread_state *thread, struct task_struct *task, u64 now_ns)
{
	union slot slot = {};

	slot.record.ns = now_ns;

	bool is_long = wait_describe(&slot.record, thread, task);

	thread->resumed_ns = now_ns;
	thread->waited_ns = now_ns - slot.record.wait.left_ns;
	if (!thread->wait.preempted)
		thread->slept_ns = thread->waited_ns;
	if (is_long) {
		lane_write(LANE_LONG_WAITS, &slot);
		wait_detail(&slot.record, thread, task, bpf_get_smp_processor_id());
		lane_write(LANE_LONG_WAITS, &slot);
	} else {
		lane_write(LANE_SHORT_WAITS, &slot);
	}
	thread->wait.since_ns = 0;
	thread->woken_ns = 0;
	return is_long && !thread->is_new;
}

/* A wait of no length, which says that the run before `run` went on until now. */
static __always_inline void wait_describe_edge(struct record *record, u32 run, u64 now_ns)
{
	record->kind = RECORD_WAIT;
	record->waker = WAKER_PREEMPTED;
	record->run = run;
	record->ns = record->wait.left_ns = record->wait.woken_ns = now_ns;
}
