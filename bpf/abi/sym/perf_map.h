/*
 * A JIT reuses addresses, and the lines of its perf map carry no time. So a stack in anonymous code
 * carries a "listing": which file was its process's map, and how long that was at that moment.
 */
#pragma once

#include "bpf/abi/types.h"

#define MAX_PERF_MAPS 256

#define LISTING_SIZE_BITS 44
#define LISTING_SIZE_MASK ((1ULL << LISTING_SIZE_BITS) - 1)

/* Any other listing has the number of an opened map, from 1, above its size. */
enum {
	LISTING_NOW,  /* the thread is still in that stack */
	LISTING_NONE, /* no map was known */
};

/* The arguments of the program perf_map_enter. */
struct perf_map_entry {
	__u64 tgid;
	__u64 fd;      /* the caller's */
	__u64 listing; /* with a size of 0 */
};
