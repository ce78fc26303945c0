#pragma once

#include "libtrace/hist/snapshot.h"
#include "libtrace/io/prom.h"

/*
 * Adds to tracewell_TOOL_seconds, and to the coverage. One call covers one span of time. Where
 * events are grouped, the snapshot of an idle interval makes no series. A run that watched one
 * function has that function's labels on all three.
 */
void hist_prom__add(struct prom *prom, const struct snapshot *snapshots, size_t count,
		    bool are_grouped);
