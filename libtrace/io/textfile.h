/* Prometheus output. In a file, for node_exporter's textfile collector, totals span runs. */
#pragma once

#include "libtrace/io/prom.h"
#include "libtrace/io/output.h"

/* A writer's `check`: reports a file that is another program's, or damaged. */
int textfile__check(const struct output *output);

/*
 * Call it with each report's metrics added to `pending`. A file takes them at once, under a lock,
 * and `pending` is emptied. A stream can hold each metric only once, so it gets them with the last
 * report. Reports its failure, which leaves the file as it was.
 */
int textfile__write(struct output *output, struct prom *pending, bool is_last);
