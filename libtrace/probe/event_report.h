/* The whole run of an object built on bpf/lib/probe/probe_events.bpf.h: a line for each event. */
#pragma once

#include "libtrace/probe/probes.h"
#include "libtrace/stacks/options.h"

#define OPTS_EVENT_STACKS(probe_options, stack_options)                                            \
	CLI_FLAG(0, "stacks", &(probe_options)->takes_stacks, "add each event's stack"),           \
		CLI_CHOICE('U', "user-stacks-only", &(stack_options)->halves, STACKS_USER,         \
			   "the same, without kernel frames"),                                     \
		CLI_CHOICE('K', "kernel-stacks-only", &(stack_options)->halves, STACKS_KERNEL,     \
			   "the same, without user frames")

/*
 * Joins the probes to the session, starts it and finishes it. The object has the unwinder if the
 * probes' options take stacks. Returns what a tool's run() should.
 */
int event_report__run(struct probes *probes, struct session *session,
		      const struct bpf_object *object, const struct stack_options *stack_options);
