/* The news that a span was slow. */
#pragma once

#include "bpf/abi/net/reqlat.h"

struct trigger {
	__u64 began_ns, end_ns;
	__u64 service;
	__u64 socket; /* a request's, or 0 */
	union {
		union reqlat_group group;
		__u64 function;
	};
	__u64 read_ns; /* when a request left its socket's queue */
	__u32 tgid, tid;
	__u32 run; /* that thread's, at about the end */
	bool has_run;
	bool is_open; /* it goes on after end_ns */
	bool is_aborted;
};

struct trigger_control {
	__u64 dropped, dropped_ns;
	bool is_quiet; /* the reader is busy, and is to be woken only by a backlog */
};
