#include "libtrace/hist/hist.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

const char *const hist_unit_names[] = {
	[HIST_USECS] = "usecs",
	[HIST_MSECS] = "msecs",
	[HIST_NSECS] = "nsecs",
	NULL,
};

uint64_t hist_unit__ns(enum hist_unit unit)
{
	return unit == HIST_MSECS ? NSEC_PER_MSEC : unit == HIST_USECS ? NSEC_PER_USEC : 1;
}

uint64_t hist__bucket_low_ns(uint32_t bucket)
{
	if (bucket < 2 * HIST_COLUMNS)
		return bucket;

	uint64_t column = bucket % HIST_COLUMNS;
	unsigned int shift = 63 - (bucket / HIST_COLUMNS + HIST_COLUMN_BITS - 1);
	uint64_t scaled = (HIST_COLUMNS + column) << (63 - HIST_COLUMN_BITS);

	if (column == HIST_COLUMNS - 2)
		scaled = HIST_MSEC_EDGE;
	else if (column == HIST_COLUMNS - 1)
		scaled = HIST_USEC_EDGE;
	return ((scaled - 1) >> shift) + 1; /* rounded up */
}

uint64_t hist__bucket_high_ns(uint32_t bucket)
{
	return hist__bucket_low_ns(bucket + 1) - 1;
}

/* The index of the first bin at or past the bucket. */
static size_t find_bin(const struct hist *hist, uint32_t bucket)
{
	size_t low = 0, high = hist->bins.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (hist->bins.items[middle].bucket < bucket)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void hist__add_to_bucket(struct hist *hist, uint32_t bucket, uint64_t count)
{
	if (!count)
		return;

	size_t at = find_bin(hist, bucket);

	if (at == hist->bins.count || hist->bins.items[at].bucket != bucket) {
		VEC_RESERVE(&hist->bins, 1);
		memmove(hist->bins.items + at + 1, hist->bins.items + at,
			(hist->bins.count++ - at) * sizeof(struct hist_bin));
		hist->bins.items[at] = (struct hist_bin){ .bucket = bucket };
	}
	hist->bins.items[at].count += count;
	hist->count += count;
}

void hist__record(struct hist *hist, uint64_t ns)
{
	ns = MIN(ns, HIST_MAX_NS);
	hist__add_to_bucket(hist, hist_bucket(ns), 1);
	hist->sum_ns += ns;
	hist->max_ns = MAX(hist->max_ns, ns);
}

int hist__merge(struct hist *into, const struct hist *from)
{
	int64_t total;

	if (__builtin_add_overflow(into->count, from->count, &total) ||
	    __builtin_add_overflow(into->sum_ns, from->sum_ns, &total))
		return -EOVERFLOW;

	VEC_FOR_EACH(&from->bins, bin)
		hist__add_to_bucket(into, bin->bucket, bin->count);
	into->sum_ns += from->sum_ns;
	into->max_ns = MAX(into->max_ns, from->max_ns);
	return 0;
}

void hist__done(struct hist *hist)
{
	VEC_DONE(&hist->bins);
	*hist = (struct hist){};
}

uint64_t hist__percentile_ns(const struct hist *hist, unsigned int per_mille)
{
	uint64_t rank = (uint64_t)(((unsigned __int128)hist->count * per_mille + 999) / 1000);
	uint64_t seen = 0;

	if (rank >= hist->count)
		return hist->max_ns;

	VEC_FOR_EACH(&hist->bins, bin) {
		seen += bin->count;
		if (seen < rank)
			continue;

		uint64_t high_ns = MIN(hist__bucket_high_ns(bin->bucket), hist->max_ns);

		return (hist__bucket_low_ns(bin->bucket) + high_ns) / 2;
	}
	return hist->max_ns;
}

struct log2_rows hist__log2_rows(const struct hist *hist, enum hist_unit unit)
{
	struct log2_rows rows = {};

	VEC_FOR_EACH(&hist->bins, bin) {
		uint64_t row = hist_log2(hist__bucket_low_ns(bin->bucket) / hist_unit__ns(unit));

		rows.counts[row] += bin->count;
		rows.count = (unsigned int)row + 1;
	}
	return rows;
}
