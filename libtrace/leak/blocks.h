/* The user-space half of bpf/lib/leak/blocks.bpf.h: what is held now, and by whom. */
#pragma once

#include "libtrace/leak/mappings.h"
#include "libtrace/leak/options.h"
#include "libtrace/probe/follow/follower.h"
#include "libtrace/session/ring.h"

struct blocks_bpf {
	struct bpf_map *blocks, *events;
	struct bpf_map *owners; /* NULL for the kernel's memory */
	struct block_config *config;
	volatile struct block_state *state;
	const volatile struct recording *recording;
};
#define BLOCKS_BPF(skel, owners)                                                                   \
	((struct blocks_bpf){ (skel)->maps.blocks, (skel)->maps.block_events, (owners),            \
			      &(skel)->rodata->block_config, &(skel)->bss->block_state,            \
			      &(skel)->bss->recording })

/* The two ways of seeing a process's memory. The kernel's has only the first. */
enum leak_view {
	VIEW_CALLS,
	VIEW_RESIDENT,
	LEAK_VIEWS,
};

struct blocks {
	struct session *session;
	struct blocks_bpf bpf;
	/* Both may be NULL. */
	const struct follower *follower;
	const struct bpf_program *on_mapping;
	struct ring *events;
	struct mappings mappings;
	struct table owners; /* from an address space to its struct block_owner, at the last read */
	bool has_dropped_calls; /* set it when that view will not be asked for again */
	bool lacks_pagemaps;
	int64_t clock_offset_ns;
	uint64_t swept_owners;
};

/* A part of the session. */
struct blocks *blocks__new(struct session *session, struct blocks_bpf bpf,
			   const struct leak_options *options);

/* On BPF's clock. It stands still once recording has ended. */
uint64_t blocks__now_ns(const struct blocks *blocks);

/* Fills an empty list with the blocks of a view, and frees void ones. Reports its failure. */
int blocks__read(struct blocks *blocks, enum leak_view view, struct block_list *list);
/* The same for both views, with no check. */
int blocks__read_unchecked(struct blocks *blocks, struct block_list *list);
/* Of a block from blocks__read(). */
const struct block_owner *blocks__owner(const struct blocks *blocks, const struct block_key *key);
