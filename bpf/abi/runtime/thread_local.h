/* Finds a thread's own variables, as the C library would. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/pointer.h"
#include "bpf/abi/runtime/thread_local_place.h"

/* No distance from the thread pointer is as long as this, and no pointer as small. */
#define THREAD_LOCAL_REACH (1ULL << 22)

ABI_INLINE __u64 thread_local__of_module(const struct thread_local_place *place, __u64 module,
					 __u64 thread_pointer, void *memory)
{
	__s64 field = ARCH_X86_64 ? 8 : place->is_musl ? -8 : 0;
	__u64 vector = runtime__pointer(memory, thread_pointer + field);

	return runtime__pointer(memory, vector + module * (place->is_musl ? 8 : 16));
}

/* What is found there must be checked: a thread gets a late library's block on first use. */
ABI_INLINE __u64 thread_local__address(const struct thread_local_place *place, __u64 globals,
				       __u64 thread_pointer, void *memory)
{
	if (place->way == THREAD_LOCAL_FIXED)
		return thread_pointer + place->offset;

	__u64 word = runtime__pointer(memory, globals + place->slot), base = thread_pointer;

	if (place->way == THREAD_LOCAL_MODULE)
		return thread_local__of_module(place, word, thread_pointer, memory) + place->offset;
	/* A descriptor that got no fixed distance points to a module and an offset in its block. */
	if (word + THREAD_LOCAL_REACH >= 2 * THREAD_LOCAL_REACH) {
		base = thread_local__of_module(place, runtime__pointer(memory, word),
					       thread_pointer, memory);
		word = runtime__pointer(memory, word + 8);
	}
	return base + word + place->offset;
}
