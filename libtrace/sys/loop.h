/* Waits for descriptors, periodic ticks and a deadline. All zeroes is an empty loop. */
#pragma once

#include <poll.h>
#include <stdint.h>

#include "libtrace/base/vec.h"

#define LOOP_NO_DEADLINE UINT64_MAX

/* A negative result is passed on by loop__turn(). */
typedef int loop_handler(void *context);

struct loop_source {
	loop_handler *handler;
	void *context;
	uint64_t period_ns, due_ns;  /* ticks only */
	const uint64_t *rest_end_ns; /* or NULL */
	uint64_t slack_ns;	     /* how long it can wait for another tick */
};

struct loop {
	VEC(struct pollfd) fds;
	VEC(struct loop_source) sources; /* one for each of fds */
};

void loop__watch(struct loop *loop, int fd, short events, loop_handler *handler, void *context);
void loop__forget(struct loop *loop, int fd);
/* A tick may come up to an eighth of its period late, to share a wake-up with another. */
void loop__every(struct loop *loop, uint64_t period_ns, loop_handler *handler, void *context);
/* The same, but no tick comes before the monotonic time that the owner keeps in *rest_end_ns. */
void loop__every_after(struct loop *loop, uint64_t period_ns, const uint64_t *rest_end_ns,
		       loop_handler *handler, void *context);
/* For taking samples: this tick waits for no other, whose rhythm it would take on. */
void loop__sample_every(struct loop *loop, uint64_t period_ns, loop_handler *handler,
			void *context);

/* The deadline, or the last tick that earlier ones can wait for. From then on they keep in step. */
uint64_t loop__next_wakeup(const struct loop *loop, uint64_t deadline_ns);
/* Sleeps until something is due or the monotonic deadline comes, and runs the handlers due. */
int loop__turn(struct loop *loop, uint64_t deadline_ns);
void loop__done(struct loop *loop);
