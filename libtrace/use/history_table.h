/* The tables of a finished history, as text. */
#pragma once

#include "libtrace/use/history.h"

/* A line for each episode. */
void history_table__episodes(const struct history *history, FILE *out);
/* A line for each host and period that has a run, with the worst of each main figure. */
void history_table__periods(const struct history *history, uint64_t period_ns, FILE *out);

/* After a value: "!" if it was flagged, "*" if it is only unusual, else " ". */
const char *reading__mark(const struct reading *reading);
