/*
 * The distinct raw stacks of a run, and BPF's ids for them. An id belongs to an epoch: when that
 * turns, BPF gives every stack a new id and sends it again, so the old ones can be evicted.
 */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/stacks/raw_stack.h"

/* A raw stack, packed to a byte or two for each word. Equal stacks have one address. */
struct stored_stack;

struct stack_store {
	struct pool stacks;
	struct table words; /* each distinct one, to its index */
	struct table by_id;
	size_t max_ids;
	uint32_t epoch;
};

void stack_store__init(struct stack_store *store, size_t max_ids);
void stack_store__done(struct stack_store *store);

/* NULL if the stack is new and `has_room`, which may be NULL, says no. */
const struct stored_stack *stack_store__intern(struct stack_store *store,
					       const struct raw_stack *stack,
					       bool (*has_room)(void *context), void *context);
void stack_store__unpack(const struct stack_store *store, const struct stored_stack *stack,
			 struct raw_stack_buffer *ret_buffer);
/* Of words; 0 for NULL. */
uint32_t stored_stack__count(const struct stored_stack *stack);
/* No more stacks will come, and no id is wanted: frees what unpacking does not need. */
void stack_store__seal(struct stack_store *store);

/* `stack` is one of the store's, or NULL for an empty one. Does nothing if there is no room. */
void stack_store__define(struct stack_store *store, uint64_t id, const struct stored_stack *stack);
/* False if the id is not known. The id 0 gives NULL. */
bool stack_store__find(const struct stack_store *store, uint64_t id,
		       const struct stored_stack **ret_stack);

/* Keeps an id, and its stack, until the epoch has turned again. */
void stack_store__hold(struct stack_store *store, uint64_t id);
/* Forgets the ids that were neither defined nor held in this epoch. */
void stack_store__evict_ids(struct stack_store *store);
/* Frees the stacks that have no id. The others move, and `carry` may change each on its way. */
void stack_store__evict_stacks(struct stack_store *store,
			       void (*carry)(void *context, struct raw_stack *stack),
			       void *context);
