/* Sets up bpf/runqlat.bpf.c, for any tool that opens its skeleton. */
#pragma once

#include "libtrace/kern/session.h"

/*
 * Call it before session__start(). It takes timestamps if trace_wakeups is set or the scheduler
 * keeps no accounts.
 */
void run_queue__configure(struct session *session, const struct bpf_object *object,
			  bool trace_wakeups);
