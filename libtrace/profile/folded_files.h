/* The files of folded stacks that a command line names. */
#pragma once

#include "libtrace/profile/flame_graph.h"

/*
 * Adds a file, or standard input for "-", to one series. Warns of skipped lines, and reports its
 * failure. A file with no usable line is one. Wakers in it mark the graph as off-CPU.
 */
int folded_file__read(const char *path, struct flame_graph *graph, enum flame_series series,
		      bool may_be_empty);
