/* Where a function's calls can end, found by following its control flow. */
#pragma once

#include "libtrace/probe/code/code_reader.h"

struct exits {
	/* Link-time addresses of return instructions: its own, its cold part's, its tail calls'. */
	VEC(uint64_t) returns;
	VEC(struct instruction) restarts; /* jumps and branches back to the entry */
	bool is_incomplete; /* it can also leave for code that is not known, as through a pointer */
};

void exits__done(struct exits *exits);
#define OWNED_EXITS __attribute__((cleanup(exits__done))) struct exits

struct exits exits__find(struct code_reader *reader, uint64_t entry);
