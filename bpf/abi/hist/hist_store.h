/*
 * How histograms are kept in the kernel. The unit is a row: one group's counts for one power of
 * two.
 *
 * Each CPU has a few rows of its own, which go to the first comers and then to the busiest. Any
 * other row is in one hash map that the CPUs share. So memory is a term for the CPUs plus one for
 * the groups.
 *
 * Everything has two sides. Programs write to one while user space empties the other.
 */
#pragma once

#include "bpf/abi/hist/hist.h"

#define HIST_SIDES 2
#define HIST_NAME_SIZE 32

struct hist_key {
	__u64 group, service;
	__u32 row_plus_one; /* 0 in a CPU's row that is free */
	__u32 side; /* in the lowest bit; the others are set in a row that holds only a maximum */
};

struct hist_row {
	struct hist_key key;
	__u64 sum_ns, max_ns;
	__u64 counts[HIST_COLUMNS];
	char name[HIST_NAME_SIZE]; /* the group's, read when the row was taken */
};

/* A cache line for each CPU. */
struct hist_cpu {
	__u64 writers; /* programs that are recording; more than one when they nest */
	__u64 shared_events;
	__u64 padding[6];
};
