/* Sets up bpf/runqlat.bpf.c, for any tool that opens its skeleton. */
#pragma once

#include "libtrace/session/session.h"

/*
 * Call it before session__start(). With timestamps_only, or where the scheduler keeps no accounts,
 * a wait whose start was not seen counts as lost.
 */
void run_queue__configure(struct session *session, const struct bpf_object *object,
			  bool timestamps_only);
