#pragma once

#include "libtrace/probe/points/points.h"

/* A line for each name, sorted, as a probe that can be pasted followed by its arguments. */
int probe_listing__print(struct probe_points *points, FILE *out);
