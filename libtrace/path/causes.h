/* Critical time, added up by thread, state and stack. It keeps copies, so it outlives its spans. */
#pragma once

#include "libtrace/path/span.h"

/* The pointers are the pool's, so equal contents make equal keys. */
struct share_key {
	const char *comm, *other_comm, *peer; /* each may be "" */
	const struct labels *labels;
	const struct stack *kernel, *user;
	uint32_t tgid, tid, other_tgid, state;
};

struct share {
	uint64_t ns, queued_ns;
	uint64_t doubted_ns;
	uint64_t longest_ns;
	const char *chain; /* of its longest piece; may be NULL */
	uint32_t doubts;
};

static inline void share__add(struct share *share, const struct share *more)
{
	share->ns += more->ns;
	share->queued_ns += more->queued_ns;
	share->doubted_ns += more->doubted_ns;
	share->doubts |= more->doubts;
	if (more->chain && more->longest_ns >= share->longest_ns) {
		share->longest_ns = more->longest_ns;
		share->chain = more->chain;
	}
}

struct causes {
	struct pool pool;
	struct table shares;
	bool omits_client_ports; /* which differ from span to span */
	bool omits_ids;		 /* since there were too many */
};

#define CAUSES_EMPTY ((struct causes){ .shares = TABLE_OF(struct share_key, struct share) })

/* Its pieces are scaled to add up to `weight_ns`. Past a limit, the lightest become [lost]. */
void causes__add(struct causes *causes, const struct span *span, uint64_t weight_ns);
/* Time of which nothing is known. */
void causes__add_lost(struct causes *causes, uint64_t ns);
void causes__done(struct causes *causes);

/* Each stack ends in its state, such as "[timer]". The caller frees the profile's samples. */
void causes__fill_profile(struct causes *causes, struct stack_profile *profile);
