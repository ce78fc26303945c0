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

/* Where a direct jump or branch really leads, as through the PLT; 0 lists it among the returns. */
typedef uint64_t jump_guide(void *context, const struct instruction *jump);

/*
 * Only for what is known to be a compiler's code, which has nothing but code after a call. So
 * calls are passed even in functions of unknown size, as a stripped musl's are.
 */
struct exits exits__find_guided(struct code_reader *reader, uint64_t entry, jump_guide *guide,
				void *context);
