/* Which of a process's private pages are in memory or in swap. */
#pragma once

#include <stdint.h>

#define PAGEMAP_WINDOW_PAGES 2048

/* Set the first member, and zero the rest. Ask in the order of addresses. */
struct pagemap {
	uint32_t tid;
	int err;
	uint64_t first_page, count;
	uint64_t entries[PAGEMAP_WINDOW_PAGES];
};

/* How many bytes of the range are; a negative errno if the process cannot be read. */
int64_t pagemap__held_bytes(struct pagemap *pagemap, uint64_t address, uint64_t size);
