/* The user-space half of bpf/lib/sched/waits.bpf.h: its options, its hooks and the waits at the
 * edges. */
#pragma once

#include "bpf/abi/sched/waits.h"
#include "libtrace/stacks/capture.h"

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

struct waits;

/* Comes before session__start(). The waits still open at the end join the capture's tally. */
struct waits *waits__new(struct stack_capture *capture, const struct wait_options *options);
void waits__free(struct waits *waits);
DEFINE_OWNED(waits, waits__free)
