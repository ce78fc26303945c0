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

/* Where a direct jump or call really leads, as through the PLT; 0 lists a jump as a return. */
typedef uint64_t jump_guide(void *context, const struct instruction *jump);

/*
 * Only for a compiler's code, where a callee that returns comes back to the next instruction. Such
 * calls are passed even in functions of unknown size, as a stripped musl's are.
 */
struct exits exits__find_guided(struct code_reader *reader, uint64_t entry, jump_guide *guide,
				void *context);
