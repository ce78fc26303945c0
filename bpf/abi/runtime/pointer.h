/* Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* 0 if it cannot be read. */
ABI_INLINE __u64 runtime__pointer(void *memory, __u64 address)
{
	__u64 pointer;

	return runtime_read(memory, address, &pointer, sizeof(pointer)) ? pointer : 0;
}
