/* What user space tells bpf/lib/probe/probe.bpf.h of each probe, and the events that come back. */
#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"
#include "bpf/abi/probe/probe_fetch.h"

#define PROBE_MAX_TESTS 8
#define PROBE_MAX_COLUMNS 8
#define PROBE_TEST_TEXT_SIZE 64
#define PROBE_TEXT_SIZE 256

/*
 * A cookie is a site's index, or has this bit: then it is that of an event with many sites. With
 * the low bits of the probed address it makes a key of probe_places.
 */
#define PROBE_SHARED_EVENT 0x80000000U
#define PROBE_PAGE_BITS 12

enum probe_role {
	ROLE_EVENT, /* stands alone */
	ROLE_START,
	ROLE_END,
};

/* Of a site in a user function. */
enum probe_site_flag {
	SITE_IN_GO = 1,
	SITE_RESTARTS = 2,    /* an entry that the function can jump back to */
	SITE_HIDES_EXITS = 4, /* the entry of a function that can also end where no probe is */
	SITE_IN_CALLER = 8,   /* such a function's end: wherever its calls turn out to return to */
	SITE_JUMPS_BACK = 16, /* no end, but a jump or branch to the entry */
	SITE_GOES_ON = 32,    /* no end, but where such a branch leads if it is not taken */
};

/* One place that a program is attached to. */
struct probe_site {
	__u32 function; /* sites of one name share it */
	__u32 tgid;	/* if not 0, hits in other processes are not this site's */
	__u8 role;
	__u8 flags;
	__u8 popped_bytes;    /* by which a return has moved the stack pointer */
	bool is_kernel_entry; /* a kprobe on a function's first instruction */
	__u8 tag;	      /* a probe_finder's own */
	struct probe_fetch tests[PROBE_MAX_TESTS]; /* SOURCE_NONE: made at the other end */
	struct probe_fetch columns[PROBE_MAX_COLUMNS];
};

/* A test passes if the value's order against the operand is one of its bits. */
enum probe_order {
	ORDER_LESS = 1,
	ORDER_EQUAL = 2,
	ORDER_GREATER = 4,
};

struct probe_test {
	__u64 number;
	__u64 text[PROBE_TEST_TEXT_SIZE / 8]; /* padded with zeroes */
	__u8 orders;
	bool is_text;
};

enum probe_pairing {
	PAIR_NONE,
	PAIR_RETURN,	/* a kernel function's call with its return */
	PAIR_FRAME,	/* a user function's entry with one of its exits */
	PAIR_GOROUTINE, /* as PAIR_THREAD, in one goroutine */
	PAIR_THREAD,	/* the latest start with the next end, on one thread */
	PAIR_CPU,
};

struct probe_config {
	__u64 min_duration_ns;
	__u64 vmap_lock;       /* its address, where a probe may fire under it; or 0 */
	__u32 direct_sites[2]; /* of the programs that serve one site: a start, and an end */
	__u32 test_count, column_count;
	__u32 text_columns; /* a bit for each */
	__u32 text_count;
	__u32 cpu_plus_one; /* 0 for any */
	__u32 max_level;    /* of nested calls that count; 0 for all */
	enum probe_pairing pairing;
	bool has_cookies;
	bool shares_events;
	bool skips_loops; /* with no pairing: some entry is SITE_RESTARTS */
	bool filters_tasks;
	bool skips_tracer;
	bool checks_tgid;
	bool on_cpu_only;
	struct probe_test tests[PROBE_MAX_TESTS];
};

struct probe_event {
	struct event_head head;
	__u64 duration_ns;
	struct event_stack_ids stack;
	__u32 function, cpu;
	__u32 unreadable; /* a bit for each column */
	bool is_32_bit;	  /* any system call that the task is in */
	__u64 numbers[PROBE_MAX_COLUMNS];
	char texts[][PROBE_TEXT_SIZE]; /* of the text columns, in order */
};
