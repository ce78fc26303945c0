/* Where each thread has its copy of one file's thread-local variables. */
#pragma once

#include "bpf/abi/types.h"

enum thread_local_way {
	THREAD_LOCAL_NONE,
	THREAD_LOCAL_FIXED,  /* a program's lie at a distance from the thread pointer */
	THREAD_LOCAL_SLOT,   /* the loader puts a library's distance in a slot */
	THREAD_LOCAL_MODULE, /* or its index in each thread's vector of blocks */
};

struct thread_local_place {
	__u32 way; /* enum thread_local_way */
	__u16 is_musl;
	__u16 size;   /* at most 4096, however large the block is */
	__s32 slot;   /* from the runtime's globals */
	__s32 offset; /* from where the way leads */
};
