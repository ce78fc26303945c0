/* How the steps that BPF shares with user space read memory here, and why walks ended. */
#pragma once

#include "bpf/lib/stacks/walker.bpf.h"

/* Each walker has a row of its own, so counting needs no atomic. */
DEFINE_MAP(walk_ends, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, WALKERS_PER_CPU *WALK_ENDS, 0);

static __always_inline void walk_count_end(u32 slot, enum walk_end end)
{
	u64 *count = array_at(&walk_ends, slot * WALK_ENDS + end);

	if (count)
		++*count;
}

/* `memory` is the walker, which notes a failure, or NULL. */
static __always_inline bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	struct walker *walker = memory;

	if (!bpf_probe_read_user(out, size, (void *)address))
		return true;
	if (walker)
		walker->read_failed = true;
	return false;
}

static __always_inline bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	return runtime_read(memory, address, word, sizeof(*word));
}

#include "bpf/abi/unwind/unwind_step.h"
