/* Names what a capture has tallied, writes it, and says how far it can be trusted. */
#pragma once

#include "libtrace/profile/stack_output.h"
#include "libtrace/stacks/capture.h"

#define OPTS_STACK_OUTPUT(output)                                                                  \
	CLI_HEADING("Output"), OPT_FOLDED(output), OPT_JSON(output),                               \
		OPTS_OUTPUT(output, STACK_OUTPUT_FORMAT_NAMES)

/*
 * Collects from the kernel and fills in a profile's records and heading. Its layout, unit, event
 * and period are the caller's. The records hold until the tally changes; the caller frees them.
 */
int stack_report__build(struct stack_capture *capture, struct stack_profile *profile);

/* One line for each kind of loss or sampling since the last call, and a terminal's summary. */
void stack_report__warn(struct stack_capture *capture, const struct stack_profile *profile);

/* Builds, writes to the session's output, warns, and starts the next interval from zero. */
int stack_report__print(struct stack_capture *capture, struct stack_profile kind);

/* Starts the session, and prints each report that falls due. Returns what run() should. */
int stack_report__run(struct stack_capture *capture, struct stack_profile kind, const char *banner);
