/* Adds a run to a file's totals, so that each count has the time in which it could grow. */
#pragma once

#include "libtrace/io/prom.h"

/*
 * As prom__merge(), but it may change `run`. The first filter that a tool's totals see is noted in
 * tracewell_NAME_filter_info. A run with any other gets a label, `filter`, on all its series.
 * A NULL filter is not known, and counts as the first. In a full metric, a new series takes the
 * place of the service that has been silent longest.
 */
int prom__add_run(struct prom *totals, struct prom *run, const char *filter);
