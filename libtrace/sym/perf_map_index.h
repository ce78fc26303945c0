/*
 * Follows one perf map: lines of "START SIZE NAME", in hex with or without 0x, that a JIT appends
 * to or rewrites. Names stay in the file, which can be very large.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libtrace/guard/guarded_file.h"

#define PERF_MAP_MAX_LINE_BYTES 4096

struct perf_map_match {
	uint64_t start;
	char name[PERF_MAP_MAX_LINE_BYTES];
};

struct perf_map_index;

/* Takes the file. */
struct perf_map_index *perf_map_index__new(struct guarded_file *file);
void perf_map_index__free(struct perf_map_index *index);
DEFINE_OWNED(perf_map_index, perf_map_index__free)

/* Takes in what has been written since the last call, but for a line that is not ended yet. */
void perf_map_index__update(struct perf_map_index *index);
bool perf_map_index__hangs(const struct perf_map_index *index);
uint64_t perf_map_index__seen_size(const struct perf_map_index *index);
/*
 * The last line for the address among those that start in the first `listed_size` bytes. If there
 * is none, the code was listed after it ran: the last line of the first update that had any.
 */
bool perf_map_index__find(const struct perf_map_index *index, uint64_t listed_size,
			  uint64_t address, struct perf_map_match *ret_match);
