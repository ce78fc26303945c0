/* Histograms as BCC prints them. */
#pragma once

#include <stdio.h>

#include "libtrace/hist/snapshot.h"

/* One line: the tool, the host, the span and the time observed. */
void hist_text__write_origin(const struct snapshot *snapshot, FILE *out);
/* The header and the rows; nothing for an empty histogram. */
void hist_text__write_rows(const struct hist *hist, enum hist_unit unit, FILE *out);
/* The rows, after an empty line and a title if the snapshot has a group. */
void hist_text__write(const struct snapshot *snapshot, FILE *out);
/* BCC's line of average, total and count, between empty lines. */
void hist_text__write_summary(const struct hist *hist, enum hist_unit unit, FILE *out);
/* One line: p50 to p99.9, and the maximum. */
void hist_text__write_percentiles(const struct hist *hist, enum hist_unit unit, FILE *out);
