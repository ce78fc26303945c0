/* The part of the walk that stays within one thread. Pieces are added latest first. */
#pragma once

#include "libtrace/path/path.h"

struct trail {
	const struct excerpt *excerpt;
	struct path *path;
};

/* Where the walk stands. */
struct place {
	uint64_t ns, from_ns; /* it is to explain the time between these */
	struct piece like;    /* the thread, and the marks that its pieces get */
	uint32_t run;	      /* which the thread was in at `ns`, or a moment later */
	bool has_run;
	bool is_event_loop;
	bool is_pending; /* the thread has not answered by `ns` */
	uint64_t socket; /* of the request that the thread is serving, or 0 */
	unsigned int depth;
};

/* Adds the time from began_ns to the place's, within its bounds, and moves the place back. */
void trail__add(struct trail *trail, struct place *place, struct piece piece, uint64_t began_ns);

void trail__add_unknown(struct trail *trail, struct place *place, uint64_t began_ns);
/* Adds the run that goes on at the place, and `unknown` where its start is missing. */
void trail__add_run(struct trail *trail, struct place *place, const struct record *next_wait);
/* Adds the part of a wait after its wakeup. */
void trail__add_runnable(struct trail *trail, struct place *place, const struct record *wait);

/*
 * When a sleep began, counting the earlier ones on the same thing that only timed out. So waits a
 * thread for Python's lock, or for a row in PostgreSQL, and whoever ends the last ends them all.
 */
uint64_t trail__sleep_began(const struct trail *trail, const struct place *place,
			    const struct record *wait);

/* A piece of that wait, with its stack. */
struct piece trail__waiting(const struct trail *trail, const struct place *place,
			    const struct record *wait);
/* The same for a sleep that leads no further: its state, its peer, and any task that ended it. */
struct piece trail__last_wait(const struct trail *trail, const struct place *place,
			      const struct record *wait);

/* Puts the pieces in order of time. */
void trail__finish(struct trail *trail);
