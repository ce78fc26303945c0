/* What a thread's socket calls say of whom it was waiting for. */
#pragma once

#include "libtrace/path/excerpt.h"

/* A message to a server, and its reply. */
struct exchange {
	const struct record *ask;    /* the write, or NULL if it has been overwritten */
	const struct record *read;   /* of the reply */
	const struct record *answer; /* the server's write, or NULL if that is outside the target */
	const struct record *sleep;  /* the reader's last before the read, or NULL */
	uint64_t asked_ns;	     /* without `ask`, a time by which it had been made */
	uint64_t arrived_ns;
};

/*
 * The exchange within the given time that the thread's work at its end most likely rests on. Only
 * replies that it has read since it last slept count.
 */
bool exchange__find(const struct excerpt *excerpt, uint32_t tid, uint64_t from_ns, uint64_t to_ns,
		    bool is_event_loop, struct exchange *ret_exchange);

/* The thread's first message to a server in that time which was still its socket's last call. */
const struct record *exchange__first_unanswered(const struct excerpt *excerpt, uint32_t tid,
						uint64_t from_ns, uint64_t to_ns);
/* The read that took a write's last byte, or else the last that came near it; or NULL. */
const struct record *exchange__reader_of(const struct excerpt *excerpt, const struct record *write);
/* The thread's first call after a wait, unless it slept again before that. */
const struct record *exchange__call_after(const struct excerpt *excerpt, const struct record *wait);
/* Whether the thread used two accepted sockets in that time, counting `socket` unless it is 0. */
bool exchange__serves_several(const struct excerpt *excerpt, uint32_t tid, uint64_t socket,
			      uint64_t from_ns, uint64_t to_ns);

static inline bool wait__ended_by_packet(const struct record *wait)
{
	return wait->waker == WAKER_NETWORK || wait->waker == WAKER_STRANGERS_PACKET ||
	       wait->waker == WAKER_THREADS_PACKET;
}
