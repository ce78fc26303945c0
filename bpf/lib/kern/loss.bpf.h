#pragma once

#include "bpf/abi/kern/loss.h"
#include "bpf/lib/base.bpf.h"

DEFINE_MAP(loss_counters, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, LOSS_KINDS, 0);

static __always_inline void loss_add(enum loss_kind kind, u64 amount)
{
	u64 *counter = array_at(&loss_counters, kind);

	/* Atomic, because an interrupt's program can run in the middle of another. */
	if (counter)
		__sync_fetch_and_add(counter, amount);
}
