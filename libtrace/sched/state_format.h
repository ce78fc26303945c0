/* Thread states as text and as JSON. */
#pragma once

#include <stdio.h>

#include "libtrace/target/targets.h"
#include "libtrace/sched/ledger.h"

struct state_window {
	const char *host;
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	bool by_thread;
	const struct state_rows *rows;
};

struct state_style {
	size_t max_rows;      /* 0 for all */
	unsigned int columns; /* of the terminal; 0 for a plain table of every state */
};

void states__print_text(const struct state_window *window, const struct state_style *style,
			FILE *out);
void states__print_json(const struct state_window *window, FILE *out);

/* Prints the command that digs into the largest state that is not idle. */
void states__print_next_step(const struct state_window *window,
			     const struct target_options *targets, FILE *out);
