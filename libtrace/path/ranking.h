/* The heaviest causes, as text shows them. */
#pragma once

#include "libtrace/path/causes.h"

/* The shares that a reader takes for one: a thread's name and state, and where it slept. */
struct cause {
	struct share total;
	struct share_key heaviest;
	/* Who most had the CPU, or ended the sleep; NULL is nobody, and the tgid may be 0. */
	const char *other_comm;
	uint32_t other_tgid;
	uint64_t other_ns;
	bool has_several_processes;
	/* Less its first `skipped` frames, most of the time was spent under it. May be NULL. */
	const struct stack *stack;
	uint32_t skipped;
};

struct ranking {
	VEC(struct cause) causes; /* heaviest first */
	uint64_t total_ns;
};

/* The caller frees the list. */
struct ranking causes__rank(const struct causes *causes, size_t limit, bool by_process);
