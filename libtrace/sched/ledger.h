/* Turns the threads' running totals into each window's share. Times are monotonic. */
#pragma once

#include "bpf/abi/sched/tstates.h"
#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"

/* A thread, or the sum of a process's threads. */
struct state_row {
	uint32_t tgid, tid; /* equal for a process */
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
	struct table threads;
	uint64_t window_start_ns; /* 0 until the first window opens */
};

/* Readings may come in any order. */
void ledger__add(struct ledger *ledger, const struct thread_reading *reading);

/*
 * Ends a window and opens the next. Every living thread should have been read since end_ns.
 * The rows come busiest first. The first call gives none, and only opens a window.
 */
void ledger__close(struct ledger *ledger, uint64_t end_ns, bool by_thread, struct state_rows *out);
void ledger__done(struct ledger *ledger);

uint64_t state_row__total_ns(const struct state_row *row);

/* Whether a thread with no work to do may wait in this state. */
bool state__can_park_in(size_t state);
