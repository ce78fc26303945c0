#include "libtrace/base/table.h"

#include <stdlib.h>
#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"

static size_t aligned(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static size_t entry_size(const struct table *table)
{
	return aligned(table->key_size) + aligned(table->value_size);
}

static char *entry_at(const struct table *table, size_t index)
{
	return table->entries + index * entry_size(table);
}

const void *table__key(const struct table *table, size_t index)
{
	return entry_at(table, index);
}

void *table__value(const struct table *table, size_t index)
{
	return entry_at(table, index) + aligned(table->key_size);
}

static size_t home_slot(const struct table *table, const void *key)
{
	return hash__bytes(key, table->key_size) & (table->slot_count - 1);
}

/* The slot that holds the key, or the empty one where it would go. */
static size_t slot_of(const struct table *table, const void *key)
{
	size_t slot = home_slot(table, key);

	while (table->slots[slot] &&
	       memcmp(entry_at(table, table->slots[slot] - 1), key, table->key_size) != 0)
		slot = (slot + 1) & (table->slot_count - 1);
	return slot;
}

void *table__find(const struct table *table, const void *key)
{
	uint32_t number = table->count ? table->slots[slot_of(table, key)] : 0;

	return number ? table__value(table, number - 1) : NULL;
}

static void rebuild_slots(struct table *table, size_t slot_count)
{
	free(table->slots);
	table->slot_count = slot_count;
	table->slots = mem__alloc(table->slot_count, sizeof(*table->slots));
	TABLE_FOR_EACH(table, index)
		table->slots[slot_of(table, entry_at(table, index))] = index + 1;
}

void *table__insert(struct table *table, const void *key, bool *ret_added)
{
	if (table->count * 2 >= table->slot_count)
		rebuild_slots(table, MAX(table->slot_count * 2, 16));

	uint32_t *number = &table->slots[slot_of(table, key)];

	if (ret_added)
		*ret_added = !*number;
	if (!*number) {
		table->entries = vec__grow(table->entries, &table->capacity, table->count + 1,
					   entry_size(table));
		char *entry = entry_at(table, table->count);

		memset(entry, 0, entry_size(table));
		memcpy(entry, key, table->key_size);
		*number = ++table->count;
	}
	return table__value(table, *number - 1);
}

/* Empties a slot, pulling back the later ones that probed past it. */
static void vacate(struct table *table, size_t hole)
{
	size_t mask = table->slot_count - 1;

	for (size_t slot = (hole + 1) & mask; table->slots[slot]; slot = (slot + 1) & mask) {
		size_t home = home_slot(table, entry_at(table, table->slots[slot] - 1));

		if (((slot - home) & mask) >= ((slot - hole) & mask)) {
			table->slots[hole] = table->slots[slot];
			hole = slot;
		}
	}
	table->slots[hole] = 0;
}

bool table__remove(struct table *table, const void *key)
{
	if (!table->count)
		return false;

	size_t slot = slot_of(table, key);
	uint32_t number = table->slots[slot];

	if (!number)
		return false;
	vacate(table, slot);
	if (number != table->count) {
		const char *last = entry_at(table, table->count - 1);

		table->slots[slot_of(table, last)] = number;
		memcpy(entry_at(table, number - 1), last, entry_size(table));
	}
	table->count--;
	return true;
}

struct value_order {
	size_t offset;
	int (*compare)(const void *a, const void *b);
};

static int compare_entries(const void *a, const void *b, void *context)
{
	const struct value_order *order = context;

	return order->compare((const char *)a + order->offset, (const char *)b + order->offset);
}

void table__sort(struct table *table, int (*compare)(const void *a, const void *b))
{
	if (!table->count)
		return;
	qsort_r(table->entries, table->count, entry_size(table), compare_entries,
		&(struct value_order){ aligned(table->key_size), compare });
	rebuild_slots(table, table->slot_count);
}

void table__done(struct table *table)
{
	free(table->slots);
	free(table->entries);
	*table = (struct table){ .key_size = table->key_size, .value_size = table->value_size };
}
