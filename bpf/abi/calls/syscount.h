#pragma once

#include "bpf/abi/types.h"

#define CALL_IS_32_BIT 0x8000
#define CALL_OUT_OF_RANGE 0x7fff

struct syscount_config {
	__u32 number_plus_one, error, parent_tgid; /* 0 for any */
	bool only_failed, by_process, is_timed;
};

/* A histogram's group. */
union call_group {
	__u64 id;
	struct {
		__u16 call; /* its number and the flag above; 0 by process */
		__u16 error;
		__u32 tgid; /* 0 unless by process */
	};
};
