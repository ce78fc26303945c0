/* The off-CPU tools' settings, and what a sweep of the threads reports. */
#pragma once

#include "bpf/abi/stacks/stacks.h"

/* A thread's state at switch-out, as ps shows it. */
#define WAIT_STATE_R 1U
#define WAIT_STATE_S 2U
#define WAIT_STATE_D 4U

struct wait_config {
	__u64 min_ns;
	__u64 max_ns;	     /* 0 for no limit */
	__u32 state_letters; /* WAIT_STATE_* */
	__u32 state_mask;    /* the kernel's own bits; a wait needs to match one or the other */
	bool exact;
	bool sleepers;
	bool stacks_at_switch_out;
	bool tags_time;
	bool sends_events; /* in place of the sums */
};

/*
 * Marks a wait that ended after the recording did, together with the kernel's id of its thread.
 * The closing sweep may have seen the same wait, and read a stack that was already changing.
 */
#define WAIT_TAG_LATE (1ULL << 63)

/* A waker's name, for a softirq that is not delivering a packet of the task in which it runs. */
#define WAKER_SOFTIRQ "[softirq]"

/* What a thread that slept when the recording began calls its stacks, where it cannot take them. */
#define SWEPT_STACK_ID(kernel_tid, is_user) (1ULL << 62 | (__u64)(kernel_tid) << 1 | (is_user))

/* The kernel's own walk of a sleeper leaves out the scheduler's frames. They are among these. */
#define SWEEP_SCAN_WORDS 128
#define SWEEP_MAX_CALLS 24

struct swept_call {
	__u64 return_address;
	__u64 target; /* of the direct call just before it, or 0 */
};

/* Followed by its calls, and then by its kernel frames. */
struct swept_thread {
	__u64 weight, service;
	struct task_stack_ids task, waker;
	__u32 kernel_tid, state_letter;
	__u16 call_count, frame_count;
	bool began_before; /* the recording */
	bool has_user_stack;
	bool frames_are_in_proc; /* no kernel frames follow: they are in /proc/TID/stack */
	__u64 address_space, thread_pointer;
	struct user_regs regs;
};

struct settled_thread {
	__u64 stack_ids[4]; /* that the thread has put by for the end of its wait */
	__u32 kernel_tid;
	__u32 has_slept_on; /* since the sweep */
};
