#pragma once

#include "bpf/abi/types.h"

/* The kernel reuses a socket's address, so the time that we first saw it is part of its name. */
struct socket_id {
	__u64 address;
	__u64 since_ns;
};

struct socket_owner {
	__u32 tgid;	 /* 0 when there is none, or it is outside our PID namespace */
	__u8 evidence;	 /* enum owner_evidence */
	bool is_target;	 /* it passes the task filter */
	bool is_settled; /* nothing better will be learned */
	__u8 unused;
	char comm[COMM_SIZE];
	__u64 service; /* from service_key() */
};

/* Weakest first. */
enum owner_evidence {
	OWNER_UNKNOWN,
	OWNER_OPENED,
	OWNER_HOLDS,
	OWNER_OPENED_AND_HOLDS,
	OWNER_CLOSED,
};

/* Monotonic times. A sweep is due while asked_ns is not before swept_ns. */
struct owner_sweeps {
	__u64 asked_ns; /* when an owner was last asked for */
	__u64 swept_ns; /* every question from before this has its answer */
};
