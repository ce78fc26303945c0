/* Judges what one stack holds, by how that has changed: a leak, a cache, or work in flight. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_CENSUSES 16

/* When the censuses were taken. */
struct timeline {
	uint64_t start_ns, now_ns;
	uint64_t census_ns[MAX_CENSUSES];
	size_t count;
};

struct amount {
	uint64_t all, old;
};

struct holding {
	struct amount bytes, blocks;
	uint64_t first_born_ns;
	struct amount earlier_bytes[MAX_CENSUSES];
	uint64_t surviving_bytes[MAX_CENSUSES]; /* of each, what is still held */
	bool has_ended;				/* so its young blocks will never be freed */
};

enum counted_blocks {
	COUNTED_NONE, /* they are in flight */
	COUNTED_OLD,
	COUNTED_ALL,
};

enum counted_blocks holding__choose_blocks(const struct holding *holding,
					   const struct timeline *timeline);

static inline uint64_t amount__counted(struct amount amount, enum counted_blocks counted)
{
	return counted == COUNTED_ALL ? amount.all : counted == COUNTED_OLD ? amount.old : 0;
}

/* In bytes a second, over the last third of the time; 0 unless it is still growing. */
double holding__growth(const struct holding *holding, const struct timeline *timeline,
		       enum counted_blocks counted);
