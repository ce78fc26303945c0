/*
 * Stacks for events. A tool has a second object that defines EVENT_STACKS, so that a run without
 * them loads no walker. A walk needs most of BPF's stack, so call these from a small frame.
 */
#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/lib/base.bpf.h"

#ifdef EVENT_STACKS
#include "bpf/lib/stacks/stacks.bpf.h"

/* For events that are still to come, by the address of a task or a socket. */
DEFINE_MAP(kept_stacks, BPF_MAP_TYPE_LRU_HASH, u64, struct event_stack_ids, 32768, 0);

/* The running task's. */
static __always_inline void event_stack_take(void *ctx, struct event_stack_ids *stack)
{
	struct task_stack_ids ids;

	stack->was_lost = !stack_take(ctx, &ids, STACK_FROM_PROBE);
	stack->kernel = ids.kernel;
	stack->user = ids.user;
}

static __always_inline void event_stack_keep(void *ctx, u64 key)
{
	struct event_stack_ids stack;

	event_stack_take(ctx, &stack);
	bpf_map_update_elem(&kept_stacks, &key, &stack, BPF_ANY);
}

/* Gives none if none was kept. */
static __always_inline struct event_stack_ids event_stack_kept(u64 key)
{
	const struct event_stack_ids *kept = bpf_map_lookup_elem(&kept_stacks, &key);

	return kept ? *kept : (struct event_stack_ids){};
}

/* The same, for the last time. */
static __always_inline struct event_stack_ids event_stack_claim(u64 key)
{
	struct event_stack_ids stack = event_stack_kept(key);

	if (stack.kernel | stack.user | stack.was_lost)
		bpf_map_delete_elem(&kept_stacks, &key);
	return stack;
}
#else
#define event_stack_take(ctx, stack) ((void)(stack))
#define event_stack_keep(ctx, key) ((void)(key))
#define event_stack_kept(key) ((struct event_stack_ids){})
#define event_stack_claim(key) ((struct event_stack_ids){})
#endif
