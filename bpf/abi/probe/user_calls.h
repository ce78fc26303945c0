/* The open calls of user functions, which bpf/lib/probe/user_calls.bpf.h keeps. */
#pragma once

#include "bpf/abi/probe/probe.h"

struct user_call_key {
	__u64 goroutine; /* 0 outside Go */
	__u64 frame; /* the stack pointer on entry; in Go, less the top of the stack, which moves */
	__u32 tgid;  /* the kernel's own number */
	__u32 function;
};

/* The start of the map's value. */
struct user_call {
	__u64 start_ns; /* 0 for a call that does not count */
	__u64 return_address;
	__u64 saved_registers; /* a hash of those that the function must hand back as it got them */
	__u32 tid;
	__u32 missed_switches;
	__u32 function;
	__u32 is_restarting; /* its next hit of the entry is no new call */
};

/* Where a SITE_HIDES_EXITS function was called from. */
struct user_caller {
	__u64 return_address;
	__u32 tgid;
	__u32 function;
	__u64 site_flags;
};
