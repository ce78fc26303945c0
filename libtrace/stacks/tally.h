/* The distinct stacks of a run, and the weight under each. Both are bounded, in count and bytes. */
#pragma once

#include "libtrace/stacks/allowance.h"
#include "libtrace/stacks/report_cost.h"
#include "libtrace/stacks/store.h"

struct tally_task {
	const struct stored_stack *kernel, *user;
	uint32_t tgid, tid;
	char comm[COMM_SIZE];
};

struct tally_key {
	struct tally_task task, peer;
	uint64_t tag, service;
};

/* Weight that was turned away, by the limit that it met. */
struct tally_overflow {
	uint64_t stacks, records;
};

struct tally {
	size_t max_stacks, max_records;
	struct stack_store store;
	struct table records; /* each packed key to its weight */
	struct table parties; /* the threads and peers that those share */
	struct tally_overflow overflow;

	struct allowance allowance;
	struct report_cost cost;
	size_t prepaid_bytes;	 /* for records that the kernel is still counting */
	size_t named_word_bytes; /* for each word of a stack, if it is kept once named */
};

void tally__init(struct tally *tally, size_t max_stacks, size_t max_records);
void tally__done(struct tally *tally);

/* The lasting copy of a stack, or NULL if it is new and there is no room. */
const struct stored_stack *tally__intern(struct tally *tally, const struct raw_stack *stack);

/* Turns BPF's ids into stacks. False if one of them has no stack. */
bool tally__translate(const struct tally *tally, const struct task_stack_ids *ids,
		      struct tally_task *ret_task);
void tally__add(struct tally *tally, const struct tally_key *key, uint64_t weight);
/* Returns the weight of one of the records. */
uint64_t tally__record(const struct tally *tally, size_t index, struct tally_key *ret_key);

/* Puts the heaviest records first. */
void tally__sort(struct tally *tally);
/* Turns away the last records after all, which leaves `count`. */
void tally__cut(struct tally *tally, size_t count);

/* Forgets the weights, but not the stacks. */
void tally__reset(struct tally *tally);
/* As stack_store__evict_stacks(), for a tally with no records. */
void tally__evict_stacks(struct tally *tally, void (*carry)(void *context, struct raw_stack *stack),
			 void *context);
