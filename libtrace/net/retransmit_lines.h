/* The columns of a struct retransmit_event. */
#pragma once

#include "libtrace/io/columns.h"
#include "libtrace/sym/kernel_symbols.h"

struct retransmit_style {
	bool marks_probes, sequence, extension;
	struct kernel_symbols *symbols; /* NULL without stacks */
};

/* A process has one such table, so a second call changes the first's result. */
const struct column *retransmit_lines__columns(struct retransmit_style wanted);
