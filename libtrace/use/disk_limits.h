/*
 * The limits of io.max, or of v1's blkio.throttle, and how long each was reached. The kernel does
 * not count what they hold back, so that comes from the I/O in each slice of the window.
 */
#pragma once

#include <stdint.h>

#include "libtrace/sys/cgroup_family.h"

enum disk_rate {
	READ_BYTES,
	WRITTEN_BYTES,
	READ_REQUESTS,
	WRITE_REQUESTS,
	DISK_RATES,
};

struct rate_limit {
	double per_second; /* at the last look; infinity for none */
	double counter;	   /* at the last look */
	double used;	   /* in the window; NaN if there is no counter */
	double backlog;	   /* what was counted as it was asked for, and cannot have passed yet */
	double seconds_at_limit;
};

/* One cgroup's, on one disk. */
struct disk_limit {
	const struct cgroup_relative *owner;
	unsigned int major, minor;
	struct rate_limit rates[DISK_RATES];
};

/* All zeroes is an empty one. */
struct disk_limits {
	VEC(struct disk_limit) all;
	uint64_t first_ns, last_ns;
};

/* The first look finds the limits that the later ones follow. Times are monotonic. */
void disk_limits__look(struct disk_limits *limits, const struct cgroup_lineage *lineage,
		       uint64_t now_ns);
