/* The files of saved stacks that a command line names. */
#pragma once

#include "libtrace/profile/flame_graph.h"

/*
 * Adds up files of any format, where "-" is standard input, or with `diff` compares two. Warns of
 * whatever it skipped, and reports its failure. A file with no stack is one.
 *
 * Sets what the files tell of the caption: comparison, series, off_cpu and unit. A unit that is set
 * already is kept, unless a file states that it holds times. It may be left NULL.
 */
int stack_files__read(const char *const *paths, size_t count, bool diff, struct flame_graph *graph);
