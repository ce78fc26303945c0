/* What offcputime, wakeuptime and offwaketime share. */
#pragma once

#include "libtrace/stacks/stack_report.h"
#include "libtrace/sched/waits.h"

struct wait_tool_options {
	struct session_options session;
	struct stack_options stacks;
	struct wait_options waits;
};

#define WAIT_TOOL_DEFAULTS                                                                         \
	{                                                                                          \
		.session.output.formats = STACK_OUTPUT_FORMATS,                                    \
		.waits = { .min_us = 1, .max_us = INT64_MAX },                                     \
	}

/* The tool's own rows, each followed by a comma, go among those for waits. */
#define OPTS_WAIT_TOOL(options, ...)                                                               \
	ARG_DURATION(&(options)->session.schedule),                                                \
		OPTS_TARGET(&(options)->session.targets, 't', 0),                                  \
		OPTS_TASK_KIND(&(options)->session.targets), OPTS_WAITS(&(options)->waits),        \
		__VA_ARGS__ OPTS_STACK(&(options)->stacks), OPT_OFFSETS(&(options)->stacks),       \
		OPTS_STACK_OUTPUT(&(options)->session.output), OPTS_SESSION(&(options)->session)

/* As session__new(), once the options are found not to contradict each other. */
struct session *wait_tool__new_session(const struct wait_tool_options *options);

/* The whole run of wakeuptime or offwaketime. Returns what run() should. */
int wait_tool__run_with_wakers(struct session *session, const struct bpf_object *object,
			       const struct wait_tool_options *options, enum stack_layout layout);
