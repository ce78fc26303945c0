/* The descriptors that keep probes attached. Any thread may call these. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/vec.h"

/* Owners below this are processes, by tgid. 0 is the run itself. */
#define LINKS_FIRST_FREE_OWNER (1ULL << 32)

struct probe_link {
	uint64_t owner;
	int fd;
};

struct link_closers;

/* All zeroes is nothing attached. */
struct probe_links {
	pthread_mutex_t lock;
	VEC(struct probe_link) held;
	atomic_bool is_detached;
	struct link_closers *closers;
};

/* Takes a descriptor or a negative errno, and returns 0 or that; -ECANCELED once detached. */
int probe_links__keep(struct probe_links *links, uint64_t owner, int fd);
void probe_links__release(struct probe_links *links, uint64_t owner);
/* Starts closing them all, and does not wait for the kernel. */
void probe_links__detach(struct probe_links *links);
/* Detaches, and waits. */
void probe_links__done(struct probe_links *links);
