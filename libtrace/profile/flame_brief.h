/* A screenful of text about a graph: its heaviest functions and stacks, with their shares. */
#pragma once

#include "libtrace/io/output.h"
#include "libtrace/profile/flame_graph.h"

/* The fact that says what a filter took out. */
#define FLAME_FACT_DROPPED "dropped"

/* Takes a finished graph, and shows its first series. It is fitted to a terminal, if it has one. */
void flame_brief__write(const struct flame_graph *graph, struct output *output);
