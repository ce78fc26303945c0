/* The user-space half of bpf/lib/sched/waits.bpf.h: its options, its hooks and the waits at the
 * edges. */
#pragma once

#include "bpf/abi/sched/waits.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/stacks/report.h"

enum sleepers_choice {
	SLEEPERS_IF_NAMED,
	SLEEPERS_ALWAYS,
	SLEEPERS_NEVER,
};

struct wait_states {
	uint32_t letters, mask; /* as in struct wait_config */
};

struct wait_options {
	int64_t min_us, max_us;
	struct wait_states states;
	enum sleepers_choice sleepers;
	bool exact;
	bool stacks_at_switch_out;
	bool tags_time; /* for a map of time: see bpf/abi/stacks/time_tag.h */
};

cli_setter waits__set_states;

#define OPTS_WAITS(options)                                                                        \
	CLI_HEADING("Waits"),                                                                      \
		CLI_RANGE('m', "min-block-time", "US", &(options)->min_us, 0, INT64_MAX,           \
			  "leave out waits shorter than this many microseconds (1)"),              \
		CLI_RANGE('M', "max-block-time", "US", &(options)->max_us, 1, INT64_MAX,           \
			  "leave out waits longer than this many microseconds"),                   \
		CLI_OPTION(0, "state", "STATE", waits__set_states, &(options)->states,             \
			   "only waits in these states: R, S, D, or the kernel's bit mask"),       \
		CLI_FLAG(0, "exact", &(options)->exact,                                            \
			 "take every wait's stack, whatever it costs"),                            \
		CLI_CHOICE(0, "sleepers", &(options)->sleepers, SLEEPERS_ALWAYS,                   \
			   "include threads that never ran (default with a target)"),              \
		CLI_CHOICE(0, "no-sleepers", &(options)->sleepers, SLEEPERS_NEVER,                 \
			   "leave them out (default system-wide)"),                                \
		CLI_FLAG(0, "stacks-at-switch-out", &(options)->stacks_at_switch_out, NULL)

/* The options of a tool that sums waits by stack. */
struct wait_tool_options {
	struct session_options session;
	struct stack_options stacks;
	struct wait_options waits;
};

#define WAIT_TOOL_DEFAULTS                                                                         \
	.session.output.writers = stack_writers, .waits = { .min_us = 1, .max_us = INT64_MAX }

/* The tool's own rows, each followed by a comma, go among those for waits. */
#define OPTS_WAIT_TOOL(options, ...)                                                               \
	ARG_DURATION(&(options)->session.schedule),                                                \
		OPTS_TARGET(&(options)->session.targets, 't', 0),                                  \
		OPTS_TASK_KIND(&(options)->session.targets), OPTS_WAITS(&(options)->waits),        \
		__VA_ARGS__ OPTS_STACK(&(options)->stacks), OPT_OFFSETS(&(options)->stacks),       \
		OPTS_STACK_VIEW(&(options)->stacks.style), OPTS_STACK_OUTPUT(&(options)->session), \
		OPT_STACK_INTERVAL(&(options)->session.schedule),                                  \
		OPTS_SESSION(&(options)->session)

/* As session__new(), once the options are found not to contradict each other. */
struct session *waits__new_session(const struct wait_tool_options *options);

struct waits_bpf {
	struct wait_config *config;
	struct iterator_bpf sweep, settle;
	struct bpf_program *on_resume, *on_resume_kprobe; /* NULL without blocked.bpf.h */
};
#define WAITS_BPF_WITH(skel, resume, resume_kprobe)                                                \
	((struct waits_bpf){ &(skel)->rodata->wait_config, ITERATOR_BPF(skel, sweep_threads),      \
			     ITERATOR_BPF(skel, settle_threads), resume, resume_kprobe })
#define WAITS_BPF(skel) WAITS_BPF_WITH(skel, NULL, NULL)
#define BLOCKED_WAITS_BPF(skel)                                                                    \
	WAITS_BPF_WITH(skel, (skel)->progs.on_resume, (skel)->progs.on_resume_kprobe)

struct sleepers;
struct waits;

/* A part of the session. The waits still open at a report join the capture's tally. */
struct waits *waits__new(struct stack_capture *capture, struct waits_bpf bpf,
			 const struct wait_options *options);

typedef int open_waits_handler(void *context, const struct sleepers *sleepers);

/* Has BPF send each wait as an event, and gives those open at the end to the handler. */
void waits__send_as_events(struct waits *waits, open_waits_handler *handler, void *context);
