#include "libtrace/base/pool.h"

#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"

#define MIN_BLOCK_BYTES ((size_t)1024)
#define MAX_BLOCK_BYTES ((size_t)64 * 1024)

struct item {
	struct item *same_hash;
	size_t size;
	char data[];
};

static size_t item_size(size_t data_size)
{
	return (sizeof(struct item) + data_size + 1 + 7) & ~(size_t)7;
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

static const void *find_among(const struct item *item, const void *data, size_t size)
{
	for (; item; item = item->same_hash) {
		if (item->size == size && (!size || memcmp(item->data, data, size) == 0))
			return item->data;
	}
	return NULL;
}

const void *pool__find(const struct pool *pool, const void *data, size_t size)
{
	uint64_t hash = hash__bytes(data, size);
	struct item **first = table__find(&pool->by_hash, &hash);

	return first ? find_among(*first, data, size) : NULL;
}

const void *pool__intern(struct pool *pool, const void *data, size_t size)
{
	uint64_t hash = hash__bytes(data, size);

	if (!pool->by_hash.key_size)
		pool->by_hash = TABLE_OF(uint64_t, struct item *);

	struct item **first = table__insert(&pool->by_hash, &hash, NULL);
	const void *known = find_among(*first, data, size);

	if (known)
		return known;

	struct item *item = allocate(pool, item_size(size));

	item->same_hash = *first;
	item->size = size;
	if (size)
		memcpy(item->data, data, size);
	*first = item;
	return item->data;
}

const char *pool__string(struct pool *pool, const char *text)
{
	return pool__intern(pool, text, strlen(text));
}

void pool__drain(struct pool *pool, void (*visit)(void *context, const void *copy), void *context)
{
	table__done(&pool->by_hash);
	VEC_FOR_EACH(&pool->blocks, block) {
		for (size_t at = 0; visit && at < block->used;) {
			const struct item *item = (const struct item *)(block->start + at);

			visit(context, item->data);
			at += item_size(item->size);
		}
		free(block->start);
	}
	VEC_DONE(&pool->blocks);
	*pool = (struct pool){};
}

void pool__done(struct pool *pool)
{
	pool__drain(pool, NULL, NULL);
}
