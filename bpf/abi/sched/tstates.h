#pragma once

#include "bpf/abi/types.h"

enum time_state {
	STATE_USER,
	STATE_KERNEL,
	STATE_RUNNABLE,
	STATE_THROTTLED,
	STATE_DISK,
	STATE_PAGING,
	STATE_LOCK,
	STATE_IO,
	STATE_SLEEP,
	STATE_STOPPED,
	STATE_OTHER,
	STATE_COUNT,
	/* The programs keep all CPU time here. User space moves the kernel's share. */
	STATE_ON_CPU = STATE_USER,
};

/* What a thread that sleeps in a system call is waiting for. */
enum call_kind {
	CALL_OTHER,
	CALL_IDLE,
	CALL_LOCK,
	CALL_NETWORK,
	CALL_STORAGE,
	CALL_DESCRIPTOR, /* whatever its first argument refers to */
	CALL_RESTARTED,	 /* whatever the timed wait did that a stop interrupted */
};

#define MAX_SYSCALLS 512

struct call_kinds {
	__u8 by_number[MAX_SYSCALLS];
};

/* One thread's totals, which add up to at_ns - first_ns. Times are monotonic. */
struct thread_reading {
	__u64 first_ns, at_ns;
	__s64 states_ns[STATE_COUNT];
	__u64 user_ticks_ns, kernel_ticks_ns; /* the timer tick's samples, over the thread's life */
	__u64 service;			      /* from service_key() */
	__u32 kernel_tid; /* when first seen: with first_ns, it names the thread */
	__u32 tgid, tid;
	__u8 current; /* enum time_state */
	bool is_last;
	bool is_exiting;
	bool is_kernel_thread;
	char comm[COMM_SIZE], process_comm[COMM_SIZE];
};
