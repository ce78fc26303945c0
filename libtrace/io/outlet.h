/* Writes to a descriptor whose reader may stall, and lets another thread cut the wait short. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/vec.h"

/* Set fd, and leave the rest zero. */
struct outlet {
	int fd;
	int write_errno; /* the first */
	VEC(char) backlog;
	_Atomic uint64_t writing_since_ns;
	atomic_bool postpones;
	bool is_interruptible;
	pthread_t writer;
};

/* Writes what was postponed and then the data, of which there may be none. Returns -write_errno. */
int outlet__write(struct outlet *outlet, const char *data, size_t size);
/* Writes what was postponed, even while postponing is on. Returns -write_errno. */
int outlet__drain(struct outlet *outlet);
void outlet__done(struct outlet *outlet);

/* From the thread that writes, before outlet__postpone(). It takes over SIGURG. */
void outlet__make_interruptible(struct outlet *outlet);
/* From any thread. While it is on, up to a few MiB are kept back, the write under way included. */
void outlet__postpone(struct outlet *outlet, bool on);
/* From any thread: how long the write under way has taken, or 0. */
uint64_t outlet__stalled_ns(const struct outlet *outlet);
