/* Where a function's calls can end, found by following its control flow. */
#pragma once

#include "libtrace/probe/code_reader.h"

struct exits {
	/* Link-time addresses of return instructions: its own, its cold part's, its tail calls'. */
	VEC(uint64_t) returns;
	bool is_incomplete; /* it can also leave for code that is not known, as through a pointer */
	bool restarts;	    /* it can jump back to the entry */
};

#define OWNED_EXITS OWNED_VEC struct exits

struct exits exits__find(struct code_reader *reader, uint64_t entry);
