/*
 * Runs a program one instruction at a time, and walks its stack at each. Only a call or a return
 * changes who the callers are, so each walk is checked against the one before it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct stepper_result {
	size_t steps;
	size_t truncated; /* walks that did not reach a root */
	size_t wrong;	  /* walks that did, but through other callers */
	size_t signal_frames;
	int status; /* as from wait() */
};

/* Follows the first thread, and prints the places that fail. False if ptrace is not allowed. */
bool stepper__run(char *const argv[], struct stepper_result *ret_result);
