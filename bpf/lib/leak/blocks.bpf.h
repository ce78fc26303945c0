/* Keeps each block from its allocation until it is freed. */
#pragma once

#include "bpf/abi/leak/blocks.h"
#include "bpf/lib/stacks/stacks.bpf.h"

#define SAMPLING_WINDOW_NS 250000000
#define WALKS_PER_WINDOW 10000
#define MAX_SAMPLING_SHIFT 12

const volatile struct block_config block_config;
volatile struct block_state block_state;

/* User space sizes it. */
DEFINE_MAP(blocks, BPF_MAP_TYPE_HASH, struct block_key, struct block, 1, 0);
DEFINE_RING(block_events, 1 << 20);

static struct {
	u64 start_ns, shift;
	u64 walks __attribute__((aligned(64))); /* only a block that is drawn touches this line */
} sampling_window;

/* How many blocks this one is to stand for, or 0 if it is not to be tracked. */
static __always_inline u32 block_draw(u64 size, u32 one_in)
{
	if (size < block_config.min_size || size > block_config.max_size)
		return 0;
	return one_in > 1 && bpf_get_prandom_u32() % one_in ? 0 : one_in;
}

static __always_inline void sampling_window_restart(u64 now_ns, u64 shift)
{
	sampling_window.shift = shift;
	sampling_window.start_ns = now_ns;
	sampling_window.walks = 0;
}

/*
 * The same where the walk is most of the cost, so that sampling can keep to the budget. CPUs race
 * for the window, which only shifts the odds: each block carries those that it was drawn at.
 */
static __noinline u32 block_draw_within_budget(u64 size)
{
	if (!block_config.has_budget)
		return block_draw(size, block_config.sample_every);

	u64 now_ns = bpf_ktime_get_ns(), shift = sampling_window.shift;
	s64 age_ns = (s64)(now_ns - sampling_window.start_ns);

	if (age_ns >= SAMPLING_WINDOW_NS) {
		if (age_ns >= 2 * SAMPLING_WINDOW_NS)
			shift = 0;
		else if (sampling_window.walks < WALKS_PER_WINDOW / 16)
			shift /= 2;
		else
			shift -= shift && sampling_window.walks < WALKS_PER_WINDOW / 3;
		sampling_window_restart(now_ns, shift);
	}

	u32 weight = block_draw(size, block_config.sample_every << shift);

	if (!weight)
		return 0;
	__sync_fetch_and_add(&sampling_window.walks, 1);
	if (sampling_window.walks > WALKS_PER_WINDOW)
		sampling_window_restart(now_ns, shift + (shift < MAX_SAMPLING_SHIFT));
	return weight;
}

static __always_inline u64 block_take_stack(void *ctx, bool in_kernel)
{
	struct task_stack_ids ids;

	if (!stack_take_halves(ctx, &ids, STACK_FROM_PROBE, in_kernel, !in_kernel))
		return BLOCK_STACK_LOST;
	return in_kernel ? ids.kernel : ids.user;
}

static __always_inline void block_send(struct block_event *event)
{
	bool has_backlog = bpf_ringbuf_query(&block_events, BPF_RB_AVAIL_DATA) > 1 << 17;

	if (bpf_ringbuf_output(&block_events, event, sizeof(*event),
			       has_backlog ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&block_state.lost_events, 1);
}

static __always_inline void block_trace(enum block_event_kind kind, const struct block_key *key,
					const struct block *block)
{
	if (block_config.traces && block->kind != BLOCK_RESIDENT)
		block_send(&(struct block_event){ kind, *key, .block = *block });
}

/* Copies the block out if `ret_block` is given and there is one. */
static __noinline void block_remove(u64 address_space, u64 address, struct block *ret_block)
{
	struct block_key key = { address_space, address };
	/* Unlike deleting, it takes no lock. */
	const struct block *block = bpf_map_lookup_elem(&blocks, &key);

	if (!block)
		return;
	if (ret_block)
		*ret_block = *block;
	block_trace(BLOCK_FREED, &key, block);
	bpf_map_delete_elem(&blocks, &key);
}

/* Whatever was at the address has been freed unseen, so even a block of no weight replaces it. */
static __noinline void block_add(u64 address_space, u64 address, struct block *block)
{
	struct block_key key = { address_space, address };

	if (!block->weight) {
		if (bpf_map_lookup_elem(&blocks, &key))
			bpf_map_delete_elem(&blocks, &key);
		return;
	}
	block->born_ns = block->born_ns ?: bpf_ktime_get_ns();
	if (bpf_map_update_elem(&blocks, &key, block, BPF_ANY))
		__sync_fetch_and_add(&block_state.untracked, 1);
	else
		block_trace(BLOCK_ALLOCATED, &key, block);
}
