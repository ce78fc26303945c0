/* What each thread state is called, and which tool digs into it. */
#pragma once

#include <stdio.h>

#include "libtrace/target/targets.h"
#include "libtrace/sched/ledger.h"

struct state_name {
	const char *key, *heading;
	char mark;
	const char *command, *span; /* a target goes between them */
};
extern const struct state_name state_names[STATE_COUNT];

struct state_window {
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	enum state_grouping grouping;
	const struct state_rows *rows;
	bool is_last;
	int64_t top; /* rows of text, or 0 for all */
	const struct session_options *session;
};

double state_window__percent(const struct state_window *window, uint64_t ns);

/* Prints the command that digs into the largest state that is not idle. */
void states__print_next_step(const struct state_window *window,
			     const struct target_options *targets, FILE *out);
