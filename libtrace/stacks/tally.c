#include "libtrace/stacks/tally.h"

#include <string.h>

void tally__init(struct tally *tally, size_t max_stacks, size_t max_records)
{
	*tally = (struct tally){
		.max_stacks = max_stacks,
		.max_records = max_records,
		.by_id = TABLE_OF(uint64_t, const struct raw_stack *),
		.records = TABLE_OF(struct tally_key, uint64_t),
	};
}

void tally__done(struct tally *tally)
{
	pool__done(&tally->stacks);
	table__done(&tally->by_id);
	table__done(&tally->records);
}

const struct raw_stack *tally__intern(struct tally *tally, const struct raw_stack *stack)
{
	if (tally->stacks.by_hash.count >= tally->max_stacks)
		return pool__find(&tally->stacks, stack, raw_stack__size(stack));
	return pool__intern(&tally->stacks, stack, raw_stack__size(stack));
}

void tally__name_stack(struct tally *tally, uint64_t id, const struct raw_stack *interned)
{
	*(const struct raw_stack **)table__insert(&tally->by_id, &id, NULL) = interned;
}

static bool find_stack(const struct tally *tally, uint64_t id, const struct raw_stack **ret_stack)
{
	const struct raw_stack **stack = id ? table__find(&tally->by_id, &id) : NULL;

	*ret_stack = stack ? *stack : NULL;
	return stack || !id;
}

bool tally__translate(const struct tally *tally, const struct task_stack_ids *ids,
		      struct tally_task *ret_task)
{
	ret_task->tgid = ids->tgid;
	ret_task->tid = ids->tid;
	memcpy(ret_task->comm, ids->comm, COMM_SIZE);
	return find_stack(tally, ids->kernel, &ret_task->kernel) &&
	       find_stack(tally, ids->user, &ret_task->user);
}

void tally__add(struct tally *tally, const struct tally_key *key, uint64_t weight)
{
	uint64_t *total = tally->records.count >= tally->max_records
				  ? table__find(&tally->records, key)
				  : table__insert(&tally->records, key, NULL);

	*(total ?: &tally->overflow.records) += weight;
}

void tally__reset(struct tally *tally)
{
	table__done(&tally->records);
	tally->overflow = (struct tally_overflow){};
}
