/* A span's critical path: at each moment, the one thread whose progress the span waited for. */
#pragma once

#include "bpf/abi/path/trigger.h"
#include "libtrace/path/excerpt.h"

enum piece_state {
	PIECE_RUNNING,
	PIECE_RUNNABLE,
	PIECE_THROTTLED,
	PIECE_QUEUED,
	PIECE_DISK,
	PIECE_NETWORK,
	PIECE_TIMER,
	PIECE_SLEEPING,
	PIECE_UNKNOWN,
};

/* Bits. What the thread did is known, but the span may have been waiting for something else. */
enum doubt {
	DOUBT_EVENT_LOOP = 1,
	DOUBT_POOL = 2,
	DOUBT_GO = 4,
	DOUBT_TIMEOUT = 8,
	DOUBT_SIGNAL = 16,
};

/* It points into the excerpt. */
struct piece {
	uint64_t began_ns, end_ns;
	const char *comm; /* NULL if it is not known */
	/* A stack or a sample; a wait that has not ended, whose thread still has it; or NULL. */
	const struct record *stack;
	const struct record *peer; /* a call that has the remote address, or NULL */
	/* Who had the CPU, or else a waker that is not followed. A tgid of 0 is nobody. */
	const char *other_comm;
	uint32_t other_tgid;
	uint32_t tgid, tid;
	uint32_t held_up; /* one more than the index of the wait that this lies under, or 0 */
	uint8_t state, doubts;
	bool is_queued; /* meanwhile a request lay unread in a socket */
};

struct path {
	VEC(struct piece) pieces; /* in order of time; they tile the span */
	VEC(struct piece) waits;  /* those that other threads' pieces explain */
};

/* Walks back from the span's end. The excerpt must be indexed. */
void path__find(struct path *path, const struct excerpt *excerpt, const struct trigger *span);
void path__done(struct path *path);

/* The wait that a piece, or another wait, lies under; or NULL. */
static inline const struct piece *path__held_up(const struct path *path, const struct piece *piece)
{
	return piece->held_up ? &path->waits.items[piece->held_up - 1] : NULL;
}

static inline size_t path__count(const struct path *path)
{
	return path->waits.count + path->pieces.count;
}

/* The waits and then the pieces, so that each comes after the wait that it lies under. */
static inline const struct piece *path__at(const struct path *path, size_t index)
{
	return index < path->waits.count ? &path->waits.items[index]
					 : &path->pieces.items[index - path->waits.count];
}

static inline uint64_t piece__ns(const struct piece *piece)
{
	return piece->end_ns - piece->began_ns;
}
