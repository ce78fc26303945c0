#include "libtrace/leak/mappings.h"

#include <string.h>

#include "libtrace/base/macros.h"

#define MAX_MAPPINGS (1 << 18)

void mappings__init(struct mappings *mappings)
{
	*mappings = (struct mappings){ .by_owner = TABLE_OF(uint64_t, struct block_list) };
}

void mappings__done(struct mappings *mappings)
{
	TABLE_FOR_EACH(&mappings->by_owner, i)
		VEC_DONE((struct block_list *)table__value(&mappings->by_owner, i));
	table__done(&mappings->by_owner);
	mappings->count = 0;
}

/* The index of the first that starts below the address. */
static size_t first_below(const struct block_list *list, uint64_t address)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (list->items[middle].key.address < address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void insert(struct block_list *list, struct held_block mapping, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;

	size_t at = first_below(list, start);

	mapping.key.address = start;
	mapping.block.size = end - start;
	VEC_RESERVE(list, 1);
	memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof(mapping));
	list->items[at] = mapping;
}

/* Returns how much was in the range, and the earliest birth there. */
static struct block cut(struct block_list *list, uint64_t start, uint64_t end)
{
	struct block gone = { .born_ns = UINT64_MAX };
	size_t first = first_below(list, end), last = first;

	for (; start < end && last < list->count && held_block__end(&list->items[last]) > start;
	     last++) {
		const struct held_block *mapping = &list->items[last];

		gone.size += MIN(end, held_block__end(mapping)) - MAX(start, mapping->key.address);
		gone.born_ns = MIN(gone.born_ns, mapping->block.born_ns);
	}
	if (first == last)
		return gone;

	struct held_block highest = list->items[first], lowest = list->items[last - 1];

	memmove(&list->items[first], &list->items[last], (list->count - last) * sizeof(highest));
	list->count -= last - first;
	insert(list, highest, end, held_block__end(&highest));
	insert(list, lowest, lowest.key.address, start);
	return gone;
}

void mappings__apply(struct mappings *mappings, const struct block_event *event)
{
	struct held_block mapping = { event->key, event->block };
	struct block_list *list =
		mapping.block.size
			? table__insert(&mappings->by_owner, &event->key.address_space, NULL)
			: table__find(&mappings->by_owner, &event->key.address_space);

	if (!list)
		return;

	uint64_t start = mapping.key.address, end = held_block__end(&mapping);
	size_t before = list->count;
	struct block old = cut(list, event->old_address, event->old_address + event->old_size);

	if (event->kind == BLOCK_REMAPPED) {
		cut(list, start, end);
		/* What it had from before the trace is still not counted. */
		start += event->old_size - old.size;
		mapping.block.born_ns = MIN(mapping.block.born_ns, old.born_ns);
	}
	if (mappings->count < MAX_MAPPINGS)
		insert(list, mapping, start, end);
	else
		mappings->untracked += start < end;
	mappings->count += list->count - before;
}

void mappings__append_to(const struct mappings *mappings, struct block_list *list)
{
	TABLE_FOR_EACH(&mappings->by_owner, i) {
		const struct block_list *own = table__value(&mappings->by_owner, i);

		VEC_FOR_EACH(own, mapping)
			VEC_PUSH(list, *mapping);
	}
}

void mappings__forget_owner(struct mappings *mappings, uint64_t address_space)
{
	struct block_list *list = table__find(&mappings->by_owner, &address_space);

	if (!list)
		return;
	mappings->count -= list->count;
	VEC_DONE(list);
	table__remove(&mappings->by_owner, &address_space);
}
