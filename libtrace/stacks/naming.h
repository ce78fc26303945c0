/* Turns raw stacks into named ones. Each distinct frame is named once. */
#pragma once

#include "libtrace/profile/frame.h"
#include "libtrace/stacks/code_maps.h"
#include "libtrace/stacks/tally.h"
#include "libtrace/sym/kernel_symbols.h"
#include "libtrace/sym/perf_map.h"

struct naming;

/* kernel_symbols may be NULL if no kernel stack will come. */
struct naming *naming__new(const struct stack_store *store, struct code_maps *maps,
			   struct kernel_symbols *kernel_symbols, struct perf_maps *perf_maps);
void naming__free(struct naming *naming);
/*
 * Frees the naming, with every named stack and frame, and the stacks of a tally with no records
 * that have no id. Returns the naming to use from then on.
 */
struct naming *naming__evict(struct naming *naming, struct tally *tally);

/*
 * Names a new stack's JIT frames in place, since their addresses may hold other code by the time of
 * the report. Those that the perf map does not list yet are tried again then.
 */
void naming__arrive(struct naming *naming, struct raw_stack *raw, uint32_t tgid, uint32_t tid);

/* The result lasts as long as the naming; NULL gives NULL. */
const struct stack *naming__stack(struct naming *naming, const struct stored_stack *stored);

/* Room for one named stack at a time, of one naming. All zeroes is a new one. */
struct stack_room {
	const struct stored_stack *named_from;
	struct stack *stack; /* the owner frees it */
	size_t capacity;
};

/* The same, but only the frames are kept: the stack lasts until the room is used again. */
const struct stack *naming__stack_in(struct naming *naming, const struct stored_stack *stored,
				     struct stack_room *room);
/* The first `count` frames of a named stack, from its leaf. */
const struct stack *naming__cut(struct naming *naming, const struct stack *stack, uint32_t count);
