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
	struct table by_hash;
	VEC(struct pool_block) blocks;
	char *free_space;
	size_t free_size;
	size_t bytes; /* held in all */
};

/* The copy is aligned to 8 bytes, and is followed by a NUL. */
const void *pool__intern(struct pool *pool, const void *data, size_t size);
/* The copy, if there is one already. */
const void *pool__find(const struct pool *pool, const void *data, size_t size);
const char *pool__string(struct pool *pool, const char *text);
void pool__done(struct pool *pool);
/* The same, but it shows each copy in turn first, and frees the memory behind it as it goes. */
void pool__drain(struct pool *pool, void (*visit)(void *context, const void *copy), void *context);
