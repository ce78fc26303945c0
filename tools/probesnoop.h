/* What funclatency --slower shares with probesnoop. */
#pragma once

#include "libtrace/events/events.h"
#include "libtrace/probe/probes.h"
#include "libtrace/stacks/options.h"

#define OPTS_EVENT_STACKS(probe_options, stack_options)                                            \
	CLI_FLAG(0, "stacks", &(probe_options)->takes_stacks, "add each event's stack"),           \
		CLI_CHOICE('U', "user-stacks-only", &(stack_options)->halves, STACKS_USER,         \
			   "the same, without kernel frames"),                                     \
		CLI_CHOICE('K', "kernel-stacks-only", &(stack_options)->halves, STACKS_KERNEL,     \
			   "the same, without user frames")

/* Runs a session whose writers are event_writers. Returns what a tool's run() should. */
int probesnoop__trace(struct session *session, struct probe_plan *plan,
		      const struct stack_options *stacks);
