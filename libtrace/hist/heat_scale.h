/* The scales of latency and colour of a heat map, whatever it is drawn on. */
#pragma once

#include "libtrace/hist/heat_map.h"

#define HEAT_MAX_ROWS 64

/* Rows of whole buckets, of about equal height on a logarithmic axis. */
struct heat_rows {
	unsigned int count; /* 0 for a panel with no events */
	uint32_t first_bucket, buckets_per_row;
	bool has_zero_row; /* the first row is for values too small for the axis, such as 0 */
	double least_rate, most_rate; /* per second: the ends of the colour scale */
};

/* With max_rows of at least 1, and at most HEAT_MAX_ROWS. */
struct heat_rows heat_rows__fit(const struct heat_panel *panel, unsigned int max_rows);
/* Where a row starts on the axis. Row `count` gives the top edge. */
double heat_rows__edge_ns(const struct heat_rows *rows, unsigned int row);
/* The same, but 0 for a zero row. */
double heat_rows__least_ns(const struct heat_rows *rows, unsigned int row);
void heat_rows__count(const struct heat_rows *rows, const struct heat_column *column,
		      uint64_t counts[static HEAT_MAX_ROWS]);

/* A cell's shade, from 0 to levels - 1, by the logarithm of its rate. */
unsigned int heat_rows__level(const struct heat_rows *rows, const struct heat_column *column,
			      uint64_t count, unsigned int levels);

/* Such as "1,200 events, p50 90 µs, p99 1.2 ms, max 3 ms". The caller frees it. */
char *heat__describe_hist(const struct hist *hist);
