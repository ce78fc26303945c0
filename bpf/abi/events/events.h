#pragma once

#include "bpf/abi/types.h"

/* How a task's event begins. Any other event begins with time_ns alone. */
struct event_head {
	__u64 time_ns;	 /* from bpf_ktime_get_ns() */
	__u64 service;	 /* from service_key() */
	__u32 tgid, tid; /* 0 outside the tool's PID namespace */
	char comm[COMM_SIZE];
};
