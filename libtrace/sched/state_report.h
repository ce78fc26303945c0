/* The whole run of tstates. */
#pragma once

#include "libtrace/session/session.h"

#define STATES_TOP_DEFAULT (-1)

struct state_options {
	bool by_thread;
	int64_t top; /* rows of text; 0 for all */
};

/* Starts the session and finishes it. Returns what a tool's run() should. */
int state_report__run(struct session *session, const struct bpf_object *object,
		      const struct state_options *options);
