/*
 * Censuses of what each stack held, spread evenly over the trace however long that gets, and the
 * findings that follow from them.
 */
#pragma once

#include "libtrace/leak/blocks.h"
#include "libtrace/leak/trend.h"
#include "libtrace/stacks/capture.h"

struct census_log {
	uint64_t old_ns; /* the age from which a block is old */
	struct timeline timeline;
	struct table censuses[MAX_CENSUSES];
	uint64_t period_ns, due_ns;
};

void census_log__start(struct census_log *log, uint64_t start_ns, uint64_t old_ns);
void census_log__done(struct census_log *log);
/* Of the blocks as they were at `now_ns`. It sets when the next is due. */
void census_log__take_census(struct census_log *log, const struct block_list *list,
			     uint64_t now_ns);
void census_log__hold_stacks(const struct census_log *log, struct stack_store *store);

/* A process's stack. One stack has many ids. */
struct holder {
	uint64_t address_space;
	const struct stored_stack *stack; /* NULL if there is none */
	uint64_t is_lost;		  /* it found no room */
};

struct finding {
	struct holding holding;
	enum block_kind kind;
	bool is_sampled;
	/* For the reader to fill in. */
	enum counted_blocks counted;
	double growth;
};

struct holder holder__of(const struct stack_store *store, const struct held_block *held);

/* From a struct holder to a struct finding, at the timeline's `now_ns`. */
struct table census_log__gather(const struct census_log *log, const struct block_list *list,
				const struct stack_store *store);
bool census_log__is_old(const struct census_log *log, const struct block *block);
