#pragma once

#include "libtrace/unwind/unwind_table.h"

/* The rule in force at an offset in a chunk, which always has a first row. */
static inline const struct unwind_rule *unwind_rows__find(const struct unwind_rows *rows,
							  uint16_t offset)
{
	size_t low = 0, high = rows->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (rows->items[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return &rows->items[low].rule;
}
