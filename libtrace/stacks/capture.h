/*
 * The user-space half of bpf/lib/stacks/stacks.bpf.h: takes in stacks and their weights during a
 * run, and warns of whatever made them less whole or less well named.
 */
#pragma once

#include "libtrace/kern/loss.h"
#include "libtrace/session/session.h"
#include "libtrace/stacks/naming.h"
#include "libtrace/stacks/options.h"
#include "libtrace/stacks/perf_map_watch.h"
#include "libtrace/stacks/runtime_scout.h"
#include "libtrace/stacks/stack_summary.h"
#include "libtrace/stacks/tally.h"

struct stacks_bpf {
	struct code_maps_bpf code;
	struct perf_maps_bpf perf_maps;
	struct loss_bpf loss;
	struct bpf_map *ring, *counts;
	struct stack_config *config;
	volatile struct stack_control *control;
	volatile struct stack_holes *holes;
	struct bpf_map *walkers, *memos;
	uint32_t *walker_sets;
};
#if ARCH_X86_64
#define STACK_MEMOS(skel) (skel)->maps.stack_memos
#else
#define STACK_MEMOS(skel) NULL
#endif
#define STACKS_BPF(skel)                                                                           \
	((struct stacks_bpf){ CODE_MAPS_BPF(skel), PERF_MAPS_BPF(skel), LOSS_BPF(skel),            \
			      (skel)->maps.stack_ring, (skel)->maps.stack_counts,                  \
			      &(skel)->rodata->stack_config, &(skel)->bss->stack_control,          \
			      &(skel)->bss->stack_holes, (skel)->maps.stack_walkers,               \
			      STACK_MEMOS(skel), &(skel)->rodata->stack_walker_sets })

/* For the part that knows what the keys mean. Any may be NULL. */
struct stack_hooks {
	/* Sees, and may change, each key before it is added. */
	void (*inspect)(void *context, struct stack_key *key);
	/* May change a key's second task once it is named. */
	void (*amend)(void *context, struct task_stacks *task);
	/* Adds to the tally what is still under way at the end of an interval. */
	int (*end_interval)(void *context);
	/* The epoch has turned: calls stack_store__hold() for each id that BPF has put by. */
	int (*hold)(void *context);
	void *context;
};

/* Its members are open to the other modules of this folder, and to the hooks. */
struct stack_capture {
	struct session *session;
	struct stacks_bpf bpf;
	const struct stack_options *options;
	struct stack_config config;
	struct modules *modules;
	struct perf_maps *perf_maps;
	struct kernel_symbols *kernel_symbols; /* NULL if no kernel stack is taken */
	struct code_maps *code_maps;
	struct naming *naming;
	struct tally tally;
	struct stack_summary summary;
	struct stack_hooks hooks;
	uint64_t loss[LOSS_KINDS]; /* the kernel's counters at the last collection */
	uint64_t reported_weight;  /* in the latest report */

	bool has_report, has_started, finished, gave_way;
	unsigned int ticks_to_eviction; /* 0 unless the epoch has turned for one */
	size_t kept_ids;		/* by the last */
	uint64_t events_without_stack;
	uint32_t max_kernel_frames; /* that the kernel gives */
	struct runtime_scout scout;
	struct ring *ring;
	VEC(struct stack_snapshot *) snapshots; /* by walker */
};

/* A part of the session. It cannot fail: its steps report what does. */
struct stack_capture *stack_capture__new(struct session *session, struct stacks_bpf bpf,
					 const struct stack_options *options);

/*
 * The named stacks behind the ids that stack_take() gave an event; `was_lost` if that failed. A
 * half that is absent or found no room is NULL. They last until the callback returns to the
 * session's loop. Ask once for each event, since the warnings count the calls.
 */
struct task_stacks stack_capture__find(struct stack_capture *capture, uint64_t kernel_id,
				       uint64_t user_id, bool was_lost);

/* Starts reading the kernel's symbols, for a tool that takes kernel stacks even under -U. */
void stack_capture__need_kernel_symbols(struct stack_capture *capture);

/* The lasting copy of a stack of that thread, or NULL if there is no room for it. */
const struct stored_stack *stack_capture__keep(struct stack_capture *capture,
					       struct raw_stack *stack,
					       const struct runtime_thread *thread);

/* Moves all that the kernel has counted so far into the tally. Reports its failure. */
int stack_capture__collect(struct stack_capture *capture);
/* The same, for the last time: later calls of either do nothing. */
int stack_capture__finish(struct stack_capture *capture);
/* The part's `report` step, for a tool that has its own loop. */
int stack_capture__warn(struct stack_capture *capture);
