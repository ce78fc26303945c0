/*
 * Keeps one copy of each distinct string or block, at an address that holds until pool__done().
 * Equal contents give equal pointers. All zeroes is an empty pool.
 */
#pragma once

#include <stddef.h>

#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"

struct pool_block {
	char *start;
	size_t used;
};

struct pool {
	size_t count; /* of copies */
	const struct pool_item **slots;
	size_t slot_count;
	VEC(struct pool_block) blocks;
	char *free_space;
	size_t free_size;
	size_t bytes; /* held in all */
};

/* The copy is aligned to 8 bytes, and is followed by a NUL. The size must be under 4 GiB. */
const void *pool__intern(struct pool *pool, const void *data, size_t size);
/* The copy, if there is one already. */
const void *pool__find(const struct pool *pool, const void *data, size_t size);
const char *pool__string(struct pool *pool, const char *text);
/* How many copies its pool had before this one. */
size_t pool__index(const void *copy);
/* Frees all but the copies. pool__find() then finds none, until one more is interned. */
void pool__seal(struct pool *pool);
void pool__done(struct pool *pool);
