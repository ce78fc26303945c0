#pragma once

#include "bpf/abi/types.h"

/* A thread of the target. Those of one process may repeat all but the first field. */
struct listed_thread {
	__u32 tid, tgid;
	__u64 service;
	__u64 address_space;  /* changes at exec, and when the PID is reused */
	__u64 code_pages;     /* changes when a library is loaded */
	char comm[COMM_SIZE]; /* the process's */
};
