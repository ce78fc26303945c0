/*
 * The buckets of every histogram. Stored snapshots depend on these edges: they never change.
 *
 * Values below 32 ns have a bucket each. Each later power of two is a row of 16 equal buckets,
 * except that its last two edges are moved a little, onto the one power of two of milliseconds and
 * the one of microseconds that lie in it. So BCC's rows are sums of whole buckets in all three
 * units, and no bucket is wider than 1/16 of its lower edge.
 */
#pragma once

#include "bpf/abi/types.h"

#define HIST_COLUMN_BITS 4
#define HIST_COLUMNS (1 << HIST_COLUMN_BITS)
#define HIST_ROWS 60
#define HIST_BUCKETS (HIST_ROWS * HIST_COLUMNS)
#define HIST_MAX_NS ((1ULL << 63) - 1)

/* The two moved edges, in a value shifted until its top bit is bit 63. */
#define HIST_MSEC_EDGE (1000000ULL << 44)
#define HIST_USEC_EDGE (1000ULL << 54)

/* BPF has no instruction for this, and a branch would multiply the verifier's paths. */
static inline __attribute__((always_inline)) __u64 hist_log2(__u64 value)
{
	__u64 bits = 0;

#ifdef __bpf__
#pragma unroll
#endif
	for (__u64 step = 32; step; step /= 2) {
		__u64 negated = 0 - (value >> step);

		__asm__("" : "+r"(negated)); /* keeps the compiler from making it a branch again */
		__u64 shift = (negated >> 63) * step;

		value >>= shift;
		bits += shift;
	}
	return bits;
}

/* ns must not exceed HIST_MAX_NS. */
static inline __attribute__((always_inline)) __u32 hist_bucket(__u64 ns)
{
	if (ns < 2ULL * HIST_COLUMNS)
		return (__u32)ns;

	__u64 bits = hist_log2(ns);
	__u64 scaled = ns << (63 - bits);
	__u64 column = (scaled >> (63 - HIST_COLUMN_BITS)) % HIST_COLUMNS;

	if (column >= HIST_COLUMNS - 2)
		column = HIST_COLUMNS - 3 + (scaled >= HIST_MSEC_EDGE) + (scaled >= HIST_USEC_EDGE);
	return (__u32)((bits - HIST_COLUMN_BITS + 1) * HIST_COLUMNS + column);
}
