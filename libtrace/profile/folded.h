/* Reads folded stacks, from any program, into a flame graph. */
#pragma once

#include <stdio.h>

#include "libtrace/io/line.h"
#include "libtrace/profile/flame_graph.h"

#define FOLDED_MAX_LINE_BYTES (4 << 20)
#define FOLDED_MAX_FRAMES 8192
#define FOLDED_MAX_NODES 20000000
#define FOLDED_MAX_COUNT 1e20

struct folded_reader {
	struct flame_graph *graph;
	enum flame_series series;

	struct line_tally lines;
	size_t with_two_counts; /* used lines whose last name ends in a number */
	bool has_wakers;
};

/*
 * Returns 0, the stream's error, -EILSEQ for UTF-16 or a compressed file, or, past a limit above,
 * -E2BIG (bytes), -ELOOP (frames), -ENOSPC (nodes) or -ERANGE (count).
 */
int folded_reader__read(struct folded_reader *reader, FILE *in);
