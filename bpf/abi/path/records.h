/* What the flight recorder keeps. Times are monotonic. */
#pragma once

#include "bpf/abi/net/retransmit.h"
#include "bpf/abi/sched/tstates.h"

/* Each CPU has these, and each wraps by itself, so a storm of switches costs no long wait. */
enum lane {
	LANE_SHORT_WAITS,
	LANE_CALLS,
	LANE_LONG_WAITS,
	LANE_NOTES, /* stacks, samples and turns */
	LANE_COUNT,
};

enum record_kind {
	RECORD_WAIT = 1, /* time off the CPU, which ends at `ns` as `run` begins */
	RECORD_DETAIL,	 /* more of the long wait with that thread and `ns`; it names the waker */
	RECORD_STACK,	 /* of the thread's wait that ends, or else begins, at `ns` */
	RECORD_SAMPLE,	 /* the stack of a running thread */
	RECORD_TURN,	 /* any process had a CPU until `ns` */
	RECORD_CALL,	 /* a read or write of a socket returned */
};

/* What ended a wait. */
enum waker {
	WAKER_UNSEEN,
	WAKER_NONE_YET, /* only in a snapshot */
	WAKER_PREEMPTED,
	WAKER_TIMER,
	WAKER_NETWORK,
	WAKER_DISK,
	WAKER_INTERRUPT,
	/* The rest are tasks. A stranger is outside the target. */
	WAKER_STRANGER,
	WAKER_STRANGERS_PACKET,
	WAKER_THREAD,
	WAKER_THREADS_PACKET,
	WAKER_EXITING_THREAD,
	WAKER_KERNEL_THREAD,
};

/* As a wait's left_ns. */
#define LEFT_UNSEEN 0
#define LEFT_BEFORE_BIRTH 1

/* As the CPU of a wait that has not ended. */
#define NO_CPU (~0U)

struct wait_record {
	__u64 left_ns, woken_ns;
	__u32 waker_tid;
	union {
		__u32 waker_run;
		__u32 stranger_tgid;
	};
};

struct call_record {
	__u64 socket;
	/* A write shares it with the read that takes its last byte: see socket_edges.bpf.h. */
	__u32 token;
	__u16 peer_port; /* 0 where there is no address */
	bool is_inbound, is_accepted, is_tcp;
	__u16 own_port; /* of a TCP client's write */
};

struct record {
	__u64 ns;
	__u32 tid : 24; /* the kernel's ids take 22 bits */
	__u32 kind : 7;
	__u32 is_interrupted : 1; /* a long wait, by a task's signal that it was not for */
	__u32 tgid : 24;
	__u32 reason : 4; /* of a wait: enum time_state */
	__u32 waker : 4;
	/* How often the thread had left a CPU, so a gap in these shows a lost wait. */
	__u32 run;
	__u32 seal;
	union {
		char comm[COMM_SIZE];
		struct ip_address peer; /* of a call */
	};
	union {
		struct wait_record wait;
		struct call_record call;
		struct {
			__u64 throttled_ns;
			__u32 cpu;
			__u32 object; /* the same for sleeps on one futex or descriptor, or 0 */
		} detail;
		struct {
			__u64 kernel, user;
		} stack;
		struct {
			__u64 since_ns;
			__u32 cpu;
		} turn;
	};
};

union slot {
	struct record record;
	__u64 words[8];
};

_Static_assert(sizeof(union slot) == 64, "a record fills a cache line");

/* Nothing stops the writers for a reader, so this tells a whole record at its place in the lane. */
static inline __attribute__((always_inline)) __u32 slot__seal(const union slot *unsealed,
							      __u64 position)
{
	__u64 sum = position;

	for (int i = 0; i < 8; i++)
		sum = (sum << 7 | sum >> 57) + unsealed->words[i];
	return (sum ^ sum >> 32) * 0x9e3779b97f4a7c15ULL >> 32;
}

struct recorder_cpu {
	__u64 written[LANE_COUNT];
	__u64 turn_began_ns;
	__u64 interrupted;  /* the task in which a handler is running, or 0 */
	__u32 turn_tgid;    /* the kernel's */
	__u32 handler;	    /* enum waker */
	__u64 long_wait_ns; /* the end of one whose stack is still to be taken */
};

struct recorder_config {
	__u64 long_ns;
	__u32 cpu_slots;
	__u32 lane_starts[LANE_COUNT], lane_masks[LANE_COUNT];
	bool has_accounts;
};

/* Whose stack the next sweep is to read, if that thread is still in the wait before that run. */
struct wanted_sleeper {
	__u32 tid, run;
};
