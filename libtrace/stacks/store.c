#include "libtrace/stacks/store.h"

#include <string.h>

struct entry {
	const struct raw_stack *stack;
	uint32_t epoch;
};

void stack_store__init(struct stack_store *store, size_t max_ids)
{
	*store = (struct stack_store){ .by_id = TABLE_OF(uint64_t, struct entry),
				       .max_ids = max_ids };
}

void stack_store__done(struct stack_store *store)
{
	pool__done(&store->stacks);
	table__done(&store->by_id);
}

void stack_store__define(struct stack_store *store, uint64_t id, const struct raw_stack *stack)
{
	struct entry *entry = store->by_id.count < store->max_ids
				      ? table__insert(&store->by_id, &id, NULL)
				      : table__find(&store->by_id, &id);

	if (entry)
		*entry = (struct entry){ stack, store->epoch };
}

bool stack_store__find(const struct stack_store *store, uint64_t id,
		       const struct raw_stack **ret_stack)
{
	const struct entry *entry = id ? table__find(&store->by_id, &id) : NULL;

	*ret_stack = entry ? entry->stack : NULL;
	return entry || !id;
}

void stack_store__hold(struct stack_store *store, uint64_t id)
{
	struct entry *entry = table__find(&store->by_id, &id);

	if (entry)
		entry->epoch = store->epoch;
}

/* Into a new table, since one never shrinks. */
void stack_store__evict_ids(struct stack_store *store)
{
	struct table old = store->by_id;

	store->by_id = TABLE_OF(uint64_t, struct entry);
	TABLE_FOR_EACH(&old, index) {
		const struct entry *entry = table__value(&old, index);

		if (entry->epoch == store->epoch)
			stack_store__define(store, *(const uint64_t *)table__key(&old, index),
					    entry->stack);
	}
	table__done(&old);
}

void stack_store__evict_stacks(struct stack_store *store,
			       void (*carry)(void *context, struct raw_stack *stack), void *context)
{
	struct pool kept = {};
	struct raw_stack_buffer buffer;

	TABLE_FOR_EACH(&store->by_id, index) {
		struct entry *entry = table__value(&store->by_id, index);

		if (!entry->stack)
			continue;
		memcpy(buffer.bytes, entry->stack, raw_stack__size(entry->stack));
		carry(context, &buffer.stack);
		entry->stack = pool__intern(&kept, &buffer.stack, raw_stack__size(&buffer.stack));
	}
	pool__done(&store->stacks);
	store->stacks = kept;
}
