#include "libtrace/stacks/store.h"

#include "libtrace/base/varint.h"

/* A stored stack is these, then the number of each word, all as varints. */
#define HEAD_FIELDS 4 /* count, flags, process and listing */

struct packed_stack {
	size_t size;
	uint8_t bytes[(HEAD_FIELDS + MAX_STACK_WORDS) * VARINT_MAX_BYTES];
};

struct entry {
	const struct stored_stack *stack;
	uint32_t epoch;
};

void stack_store__init(struct stack_store *store, size_t max_ids)
{
	*store = (struct stack_store){ .words = TABLE_OF(uint64_t, uint32_t),
				       .by_id = TABLE_OF(uint64_t, struct entry),
				       .max_ids = max_ids };
}

void stack_store__done(struct stack_store *store)
{
	pool__done(&store->stacks);
	table__done(&store->words);
	table__done(&store->by_id);
}

/* False if one of its words has no number yet. */
static bool pack(const struct stack_store *store, const struct raw_stack *stack,
		 struct packed_stack *packed)
{
	uint64_t head[HEAD_FIELDS] = { stack->count, stack->flags, stack->process, stack->listing };
	uint8_t *end = packed->bytes;

	for (size_t i = 0; i < HEAD_FIELDS; i++)
		end = varint__write(end, head[i]);
	for (uint32_t i = 0; i < stack->count; i++) {
		const uint32_t *number = table__find(&store->words, &stack->words[i]);

		if (!number)
			return false;
		end = varint__write(end, *number);
	}
	packed->size = end - packed->bytes;
	return true;
}

static void number_words(struct table *words, const struct raw_stack *stack)
{
	for (uint32_t i = 0; i < stack->count; i++) {
		bool added;
		uint32_t *number = table__insert(words, &stack->words[i], &added);

		if (added)
			*number = words->count - 1;
	}
}

const struct stored_stack *stack_store__intern(struct stack_store *store,
					       const struct raw_stack *stack,
					       bool (*has_room)(void *context), void *context)
{
	struct packed_stack packed;
	bool is_packed = pack(store, stack, &packed);
	const void *known =
		is_packed ? pool__find(&store->stacks, packed.bytes, packed.size) : NULL;

	if (known || (has_room && !has_room(context)))
		return known;
	for (; !is_packed; is_packed = pack(store, stack, &packed))
		number_words(&store->words, stack);
	return pool__intern(&store->stacks, packed.bytes, packed.size);
}

uint32_t stored_stack__count(const struct stored_stack *stack)
{
	return stack ? varint__read(&(const uint8_t *){ (const uint8_t *)stack }) : 0;
}

void stack_store__unpack(const struct stack_store *store, const struct stored_stack *stack,
			 struct raw_stack_buffer *ret_buffer)
{
	const uint8_t *cursor = (const uint8_t *)stack;
	struct raw_stack *raw = &ret_buffer->stack;

	raw->count = varint__read(&cursor);
	raw->flags = varint__read(&cursor);
	raw->process = varint__read(&cursor);
	raw->listing = varint__read(&cursor);
	for (uint32_t i = 0; i < raw->count; i++)
		raw->words[i] = *(const uint64_t *)table__key(&store->words, varint__read(&cursor));
}

void stack_store__seal(struct stack_store *store)
{
	table__done(&store->by_id);
	pool__seal(&store->stacks);
}

void stack_store__define(struct stack_store *store, uint64_t id, const struct stored_stack *stack)
{
	struct entry *entry = store->by_id.count < store->max_ids
				      ? table__insert(&store->by_id, &id, NULL)
				      : table__find(&store->by_id, &id);

	if (entry)
		*entry = (struct entry){ stack, store->epoch };
}

bool stack_store__find(const struct stack_store *store, uint64_t id,
		       const struct stored_stack **ret_stack)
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
	struct stack_store old = { .stacks = store->stacks, .words = store->words };
	struct raw_stack_buffer buffer;

	store->stacks = (struct pool){};
	store->words = TABLE_OF(uint64_t, uint32_t);
	TABLE_FOR_EACH(&store->by_id, index) {
		struct entry *entry = table__value(&store->by_id, index);

		if (!entry->stack)
			continue;
		stack_store__unpack(&old, entry->stack, &buffer);
		carry(context, &buffer.stack);
		entry->stack = stack_store__intern(store, &buffer.stack, NULL, NULL);
	}
	stack_store__done(&old);
}
