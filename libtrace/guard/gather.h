/* Many reads of a live process for the price of one, with no risk of hanging on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GATHER_MAX_RANGES 768
#define GATHER_MAX_BYTES (512 << 10)
/* A range takes at most this much room beyond its size. */
#define GATHER_MAX_GAP 512

struct gather_range {
	uint64_t address;
	uint32_t size, at;
};

struct gather {
	uint32_t tid; /* any live thread stands for its process */
	int err;
	const char *bytes;
	size_t count, size;
	struct gather_range ranges[GATHER_MAX_RANGES];
};

void gather__begin(struct gather *gather, uint32_t tid);
/* For so many more ranges, of that size in all. */
bool gather__has_room(const struct gather *gather, size_t count, size_t size);
/* There must be room. They are read in the order of the calls, and numbered so from 0. */
void gather__add(struct gather *gather, uint64_t address, size_t size);

/* Returns 0 even if ranges are unreadable; else -ESRCH, -EPERM or -ETIMEDOUT. */
int gather__read(struct gather *gather);
/* NULL unless all of the range was read. Not aligned, and good until the next gather is read. */
const void *gather__bytes(const struct gather *gather, size_t index);
