#include "libtrace/hist/heat_scale.h"

#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"

/* Values below 32 ns, which no clock here resolves, do not stretch the axis. */
#define FIRST_AXIS_BUCKET (2 * HIST_COLUMNS)
#define MIN_BUCKETS_PER_ROW 4
#define MIN_OCTAVES 4

static double rate(const struct heat_column *column, uint64_t count)
{
	return (double)count * NSEC_PER_SEC / (double)column->observed_ns;
}

static void find_rates(struct heat_rows *rows, const struct heat_panel *panel)
{
	rows->least_rate = INFINITY;
	VEC_FOR_EACH(&panel->columns, column) {
		uint64_t counts[HEAT_MAX_ROWS];

		heat_rows__count(rows, column, counts);
		for (unsigned int row = 0; row < rows->count; row++) {
			if (!counts[row])
				continue;
			rows->least_rate = fmin(rows->least_rate, rate(column, counts[row]));
			rows->most_rate = fmax(rows->most_rate, rate(column, counts[row]));
		}
	}
	/* At least a tenfold range, so that jitter does not look like a pattern. */
	rows->least_rate = fmin(rows->least_rate, rows->most_rate / 10);
}

static uint32_t first_axis_bucket(const struct hist *hist)
{
	VEC_FOR_EACH(&hist->bins, bin)
		if (bin->bucket >= FIRST_AXIS_BUCKET)
			return bin->bucket;
	return FIRST_AXIS_BUCKET;
}

struct heat_rows heat_rows__fit(const struct heat_panel *panel, unsigned int max_rows)
{
	struct heat_rows rows = { .buckets_per_row = MIN_BUCKETS_PER_ROW };
	const struct hist_bin *bins = panel->total.bins.items;
	uint32_t end;

	if (!panel->total.bins.count)
		return rows;
	rows.has_zero_row = bins[0].bucket < FIRST_AXIS_BUCKET;
	rows.first_bucket = first_axis_bucket(&panel->total) / HIST_COLUMNS * HIST_COLUMNS;
	if (rows.has_zero_row)
		rows.first_bucket = MAX(rows.first_bucket - 2 * HIST_COLUMNS, HIST_COLUMNS);
	end = MAX(bins[panel->total.bins.count - 1].bucket + 1,
		  rows.first_bucket + MIN_OCTAVES * HIST_COLUMNS);
	while (rows.buckets_per_row * max_rows < end - rows.first_bucket)
		rows.buckets_per_row += MIN(rows.buckets_per_row, HIST_COLUMNS);
	rows.count = (end - rows.first_bucket - 1) / rows.buckets_per_row + 1;
	find_rates(&rows, panel);
	return rows;
}

double heat_rows__edge_ns(const struct heat_rows *rows, unsigned int row)
{
	uint32_t bucket = rows->first_bucket + row * rows->buckets_per_row;
	uint32_t octaves = bucket / HIST_COLUMNS - 1;

	/* The axis may reach past the last bucket. */
	if (bucket >= HIST_BUCKETS)
		return ldexp(HIST_COLUMNS + bucket % HIST_COLUMNS, (int)octaves);
	return (double)hist__bucket_low_ns(bucket);
}

double heat_rows__least_ns(const struct heat_rows *rows, unsigned int row)
{
	return row == 0 && rows->has_zero_row ? 0 : heat_rows__edge_ns(rows, row);
}

void heat_rows__count(const struct heat_rows *rows, const struct heat_column *column,
		      uint64_t counts[static HEAT_MAX_ROWS])
{
	memset(counts, 0, HEAT_MAX_ROWS * sizeof(*counts));
	VEC_FOR_EACH(&column->hist.bins, bin) {
		uint32_t above_first = MAX(bin->bucket, rows->first_bucket) - rows->first_bucket;

		counts[above_first / rows->buckets_per_row] += bin->count;
	}
}

unsigned int heat_rows__level(const struct heat_rows *rows, const struct heat_column *column,
			      uint64_t count, unsigned int levels)
{
	double range = log10(rows->most_rate / rows->least_rate);
	double below_most = log10(rows->most_rate / rate(column, count));

	return (unsigned int)lround((levels - 1) * fmax(1 - below_most / range, 0));
}

char *heat__describe_hist(const struct hist *hist)
{
	if (!hist->count)
		return mem__strdup("0 events");
	return mem__printf("%s event%s, p50 %s, p99 %s, max %s",
			   quantity__count((double)hist->count).text, hist->count == 1 ? "" : "s",
			   quantity__duration((double)hist__percentile_ns(hist, 500)).text,
			   quantity__duration((double)hist__percentile_ns(hist, 990)).text,
			   quantity__duration((double)hist->max_ns).text);
}
