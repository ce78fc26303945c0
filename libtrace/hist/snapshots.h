/* Reads a JSON Lines file of snapshots, passing over whatever else it holds. */
#pragma once

#include <stdio.h>

#include "libtrace/base/pool.h"
#include "libtrace/io/line.h"
#include "libtrace/hist/snapshot.h"

#define SNAPSHOT_MAX_LINE_BYTES (1 << 20)

/* To keep the histogram, move it out and leave zeroes. A result other than 0 ends the reading. */
typedef int snapshot_handler(struct snapshot *snapshot, void *context);

struct snapshot_reader {
	struct pool *pool; /* takes the snapshots' strings */
	snapshot_handler *handle;
	void *context;

	struct line_tally lines;
};

/*
 * Returns 0, the handler's result, the stream's error, -E2BIG for a line that is too long,
 * -EPROTONOSUPPORT for a later schema, or -EILSEQ for a file in UTF-16 or a compressed one.
 */
int snapshot_reader__read(struct snapshot_reader *reader, FILE *in);
