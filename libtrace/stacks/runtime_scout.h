/*
 * Opens the targets' interpreters ahead of their first stacks. BPF can add an interpreter's frames
 * only once it knows the file, and a process's first wait may be its only one.
 */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/runtime/runtimes.h"

struct runtime_scout {
	struct runtimes *runtimes;
	uint32_t command_tgid;
	int timer_fd;
	uint64_t delay_ns; /* 0 if there is no timer */
};

/*
 * Before loading: the kinds of runtime, as bits, whose steps BPF should have. Each costs time to
 * verify, so processes that are named and have settled get only their own, and Python's.
 */
uint32_t runtime_scout__choose(const struct session *session, struct runtimes *runtimes);
/* Comes once the maps exist. Reports its failure. */
int runtime_scout__start(struct runtime_scout *scout, struct session *session,
			 struct runtimes *runtimes);
/* Opens the interpreters that the targets run now. */
void runtime_scout__look(const struct session *session, struct runtimes *runtimes);
/* All zeroes is a scout that needs nothing done. */
void runtime_scout__done(struct runtime_scout *scout);
