/* Turns the threads' running totals into each window's share. Times are monotonic. */
#pragma once

#include "bpf/abi/sched/tstates.h"
#include "libtrace/base/pool.h"

enum state_grouping {
	STATES_BY_PROCESS,
	STATES_BY_THREAD,
	STATES_BY_SERVICE,
};

/* A thread, or the sum of the threads of a process or a service. */
struct state_row {
	uint32_t tgid, tid;  /* equal for a process; 0 for a service */
	const char *service; /* or NULL. Good until the ledger's next use */
	uint32_t threads;
	char comm[COMM_SIZE]; /* untrusted */
	uint64_t states_ns[STATE_COUNT];
	bool is_alive;
	/* The part of that from threads which hardly ran, in states where a thread can be parked.
	 */
	uint64_t parked_ns[STATE_COUNT];
};

struct state_rows {
	struct state_row *items;
	size_t count, capacity;
};

/* All zeroes is an empty one. */
struct ledger {
	enum state_grouping grouping;
	/* If given and not NULL, its result keeps rows apart too. */
	const char *(*name_service)(void *context, uint64_t key);
	void *context;

	struct table threads;
	struct table rows; /* of the open window */
	struct pool services;
	size_t ended;		  /* of the threads, at most */
	uint64_t window_start_ns; /* 0 until the first window opens */
};

/* Readings may come in any order. */
void ledger__add(struct ledger *ledger, const struct thread_reading *reading);

/*
 * Adds the threads that ended before this time to their rows, and forgets them. It must lie in the
 * open window, and no reading from before it may come later.
 */
void ledger__retire(struct ledger *ledger, uint64_t before_ns);

/*
 * Ends a window and opens the next. Every living thread should have been read since end_ns.
 * The rows come busiest first. The first call gives none, and only opens a window.
 */
void ledger__close(struct ledger *ledger, uint64_t end_ns, struct state_rows *out);
void ledger__done(struct ledger *ledger);

uint64_t state_row__total_ns(const struct state_row *row);

/* Whether a thread with no work to do may wait in this state. */
bool state__can_park_in(size_t state);
