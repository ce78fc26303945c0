#pragma once

#include <stddef.h>
#include <stdint.h>

/* How many of a VEC's items have a key up to this one. Each starts with its key, and they rise. */
#define VEC_COUNT_UP_TO(vec, key)                                                                  \
	sorted__count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), key)

static inline size_t sorted__count_up_to(const void *items, size_t count, size_t item_size,
					 uint64_t key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
