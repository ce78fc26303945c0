/* The whole run of bpf/funccount.bpf.c: a table, or JSON Lines, for each interval. */
#pragma once

#include "libtrace/probe/probes.h"

/* Starts the session and finishes it. Returns what a tool's run() should. */
int count_report__run(struct probes *probes);
