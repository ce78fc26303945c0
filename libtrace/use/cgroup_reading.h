/* One controller's limit and counters in one cgroup, under the same names for v1 and v2. */
#pragma once

#include "libtrace/sys/cgroup_family.h"

enum cgroup_value {
	VALUE_LIMIT, /* CPUs, bytes or tasks; infinity for none */
	VALUE_USED,  /* CPU seconds so far, or bytes or tasks now */
	VALUE_HITS,  /* times that the limit held something back */
	VALUE_HITS_WITH_BELOW,
	VALUE_OOM_KILLS,
	VALUE_OOM_KILLS_WITH_BELOW,
	VALUE_THROTTLED_SECONDS,
	CGROUP_VALUES,
};

/* NaN for what the cgroup does not have. */
struct cgroup_reading {
	double values[CGROUP_VALUES];
};

/* One for each relative, in order. The caller frees them. */
struct cgroup_reading *cgroup_readings__take(const struct cgroup_lineage *lineage,
					     enum cgroup_controller controller);
