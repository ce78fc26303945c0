/* The user-space half of bpf/lib/stacks/stacks.bpf.h: takes in stacks and their weights during a
 * run. */
#pragma once

#include "libtrace/kern/loss.h"
#include "libtrace/session/session.h"
#include "libtrace/stacks/naming.h"
#include "libtrace/stacks/options.h"
#include "libtrace/stacks/runtime_scout.h"
#include "libtrace/stacks/tally.h"

/* Its parts are open to the other modules of this layer and to reports. */
struct stack_capture {
	struct session *session;
	const struct bpf_object *object;
	const struct stack_options *options;
	struct stack_config config;
	struct modules *modules;
	struct perf_maps *perf_maps;
	struct kernel_symbols *kernel_symbols; /* NULL if no kernel stack is taken */
	struct code_maps *code_maps;
	struct naming *naming;
	struct tally tally;
	/* The kernel's counters at the last collection, and when they were last reported. */
	uint64_t loss[LOSS_KINDS], reported_loss[LOSS_KINDS];

	/* Sees, and may change, each key before it is added. May be NULL. */
	void (*inspect)(void *context, struct stack_key *key);
	void *inspect_context;

	bool has_started, finished, gave_way;
	size_t named_records;	    /* those of the tally that an earlier build has shown */
	uint32_t max_kernel_frames; /* that the kernel gives */
	struct runtime_scout scout;
	struct ring *ring;
	volatile struct stack_control *control;
	volatile struct stack_holes *holes;
	VEC(struct stack_snapshot *) snapshots; /* by walker */
};

/* Comes before session__start(). The caller frees it before the session. */
struct stack_capture *stack_capture__new(struct session *session, const struct bpf_object *object,
					 const struct stack_options *options);
void stack_capture__free(struct stack_capture *capture);
DEFINE_OWNED(stack_capture, stack_capture__free)

/* Starts reading the kernel's symbols, for a tool that takes kernel stacks even under -U. */
void stack_capture__need_kernel_symbols(struct stack_capture *capture);

/* The lasting copy of a stack of that thread, or NULL if there is no room for it. */
const struct raw_stack *stack_capture__keep(struct stack_capture *capture, struct raw_stack *stack,
					    const struct runtime_thread *thread);

/* Moves all that the kernel has counted so far into the tally. Reports its failure. */
int stack_capture__collect(struct stack_capture *capture);
/* The same, for the last time: later calls of either do nothing. */
int stack_capture__finish(struct stack_capture *capture);

/* The named stack behind an id that BPF gave in an event of the tool's own, or NULL. */
const struct stack *stack_capture__stack(struct stack_capture *capture, uint64_t id);
