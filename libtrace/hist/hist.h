/* A distribution of durations, in the buckets of bpf/abi/hist/hist.h. All zeroes is an empty one.
 */
#pragma once

#include <stdint.h>

#include "bpf/abi/hist/hist.h"
#include "libtrace/base/vec.h"

struct hist_bin {
	uint32_t bucket;
	uint64_t count;
};

struct hist {
	uint64_t count, sum_ns, max_ns;
	VEC(struct hist_bin) bins; /* the non-empty buckets, ascending */
};

/* The least and the greatest value in a bucket. */
uint64_t hist__bucket_low_ns(uint32_t bucket);
uint64_t hist__bucket_high_ns(uint32_t bucket);

void hist__record(struct hist *hist, uint64_t ns);
/* Adds to a bucket and to the count. The sum and the maximum are the caller's to keep. */
void hist__add_to_bucket(struct hist *hist, uint32_t bucket, uint64_t count);
/* -EOVERFLOW, with nothing changed, if the count or the sum would pass 2^63 - 1. */
int hist__merge(struct hist *into, const struct hist *from);
void hist__done(struct hist *hist);

/* The nearest-rank percentile, within 4%, or 0 with no data. The median is 500 per mille. */
uint64_t hist__percentile_ns(const struct hist *hist, unsigned int per_mille);

enum hist_unit {
	HIST_USECS,
	HIST_MSECS,
	HIST_NSECS,
};

/* "usecs" and so on, by unit, then NULL. */
extern const char *const hist_unit_names[];
uint64_t hist_unit__ns(enum hist_unit unit);

/* BCC's rows: row 0 is 0 to 1 units, and row k is 2^k to 2^(k+1) - 1. */
struct log2_rows {
	unsigned int count; /* up to the last one that is not empty */
	uint64_t counts[64];
};

struct log2_rows hist__log2_rows(const struct hist *hist, enum hist_unit unit);

static inline uint64_t log2_row__low(unsigned int row)
{
	return row ? 1ULL << row : 0;
}

static inline uint64_t log2_row__high(unsigned int row)
{
	return (2ULL << row) - 1;
}
