#include "libtrace/base/pool.h"

#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define MIN_BLOCK_BYTES ((size_t)1024)
#define MAX_BLOCK_BYTES ((size_t)64 * 1024)
#define MIN_SLOTS 16

struct pool_item {
	uint32_t size, index;
	char data[];
};

static size_t item_size(size_t data_size)
{
	return (sizeof(struct pool_item) + data_size + 1 + 7) & ~(size_t)7;
}

static void *allocate(struct pool *pool, size_t size)
{
	if (size > pool->free_size) {
		pool->free_size =
			MAX(size, MIN(MAX(pool->bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES));
		pool->free_space = mem__alloc(1, pool->free_size);
		VEC_PUSH(&pool->blocks, (struct pool_block){ pool->free_space, 0 });
	}
	pool->blocks.items[pool->blocks.count - 1].used += size;
	pool->bytes += size;
	pool->free_size -= size;
	pool->free_space += size;
	return pool->free_space - size;
}

static bool holds(const struct pool_item *item, const void *data, size_t size)
{
	return item->size == size && (!size || memcmp(item->data, data, size) == 0);
}

/* The slot that holds the copy, or the empty one where it would go. */
static const struct pool_item **slot_of(const struct pool *pool, const void *data, size_t size)
{
	size_t mask = pool->slot_count - 1, slot = hash__bytes(data, size) & mask;

	while (pool->slots[slot] && !holds(pool->slots[slot], data, size))
		slot = (slot + 1) & mask;
	return &pool->slots[slot];
}

/* From the blocks, so that the old slots and the new are never both held. */
static void grow_slots(struct pool *pool)
{
	free(pool->slots);
	while (pool->count * 2 >= pool->slot_count)
		pool->slot_count = MAX(pool->slot_count * 2, MIN_SLOTS);
	pool->slots = mem__alloc(pool->slot_count, sizeof(const struct pool_item *));
	VEC_FOR_EACH(&pool->blocks, block) {
		for (size_t at = 0; at < block->used;) {
			const struct pool_item *item = (const void *)(block->start + at);

			*slot_of(pool, item->data, item->size) = item;
			at += item_size(item->size);
		}
	}
}

const void *pool__find(const struct pool *pool, const void *data, size_t size)
{
	const struct pool_item *item = pool->slots ? *slot_of(pool, data, size) : NULL;

	return item ? item->data : NULL;
}

const void *pool__intern(struct pool *pool, const void *data, size_t size)
{
	if (pool->count * 2 >= pool->slot_count)
		grow_slots(pool);

	const struct pool_item **slot = slot_of(pool, data, size);

	if (*slot)
		return (*slot)->data;

	struct pool_item *item = allocate(pool, item_size(size));

	*item = (struct pool_item){ (uint32_t)size, (uint32_t)pool->count++ };
	if (size)
		memcpy(item->data, data, size);
	*slot = item;
	return item->data;
}

const char *pool__string(struct pool *pool, const char *text)
{
	return pool__intern(pool, text, strlen(text));
}

size_t pool__index(const void *copy)
{
	return ((const struct pool_item *)copy)[-1].index;
}

void pool__seal(struct pool *pool)
{
	free(TAKE_PTR(pool->slots));
	pool->slot_count = 0;
}

void pool__done(struct pool *pool)
{
	VEC_FOR_EACH(&pool->blocks, block)
		free(block->start);
	VEC_DONE(&pool->blocks);
	free(pool->slots);
	*pool = (struct pool){};
}
