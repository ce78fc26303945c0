/* How the memory that cgroups cannot give back changes through a window. Page cache is not in it.
 */
#pragma once

#include <stdint.h>

#include "libtrace/use/cgroup_reading.h"

#define TREND_POINTS 32

struct memory_trend {
	const struct cgroup_relative *relative;
	double bytes[TREND_POINTS];
};

/* Of a cgroup and its relatives that have a limit. All zeroes is an empty one. */
struct memory_trends {
	VEC(struct memory_trend) all;
	uint64_t times_ns[TREND_POINTS];
	size_t count;
};

struct memory_growth {
	double bytes;	   /* at the end; NaN if unknown */
	double per_second; /* 0 if it shrank */
	bool is_steady;	   /* it grew in every third of the window: no single step, and no noise */
};

/* `first` are the lineage's readings at the window's start. Times are monotonic. */
void memory_trends__look(struct memory_trends *trends, const struct cgroup_lineage *lineage,
			 const struct cgroup_reading *first, uint64_t now_ns);
/* The relative may be NULL. */
struct memory_growth memory_trends__growth(const struct memory_trends *trends,
					   const struct cgroup_relative *relative);
