/*
 * A hash table of fixed-size keys and values, both copied in. Keys compare as bytes, so they must
 * have no padding. Entries are dense and in insertion order until one is removed. A pointer into
 * the table is good until the next insertion or removal.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
	size_t key_size, value_size;
	size_t count;
	size_t slot_count;
	uint32_t *slots; /* an entry's index plus one */
	char *entries;
	size_t capacity;
};

#define TABLE_OF(key_type, value_type)                                                             \
	((struct table){ .key_size = sizeof(key_type), .value_size = sizeof(value_type) })

/* Declares `index`, for table__key() and table__value(). */
#define TABLE_FOR_EACH(table, index) for (size_t index = 0; (index) < (table)->count; (index)++)

/* The key's value, or NULL. */
void *table__find(const struct table *table, const void *key);
/* The key's value, added as zeroes if it was absent. ret_added may be NULL. */
void *table__insert(struct table *table, const void *key, bool *ret_added)
	__attribute__((returns_nonnull));
/* The last entry takes the removed one's index. Returns whether the key was there. */
bool table__remove(struct table *table, const void *key);

/* Reorders the entries. `compare` is given two of their values. */
void table__sort(struct table *table, int (*compare)(const void *a, const void *b));

const void *table__key(const struct table *table, size_t index);
void *table__value(const struct table *table, size_t index);

/* Frees the entries. The table stays usable, and empty. */
void table__done(struct table *table);
