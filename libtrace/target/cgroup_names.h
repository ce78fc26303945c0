/* From a cgroup's id to its path. All zeroes is an empty cache. */
#pragma once

#include <stdint.h>

#include "libtrace/base/table.h"

struct cgroup_names {
	/* The scan before the last still names the cgroups that were removed between the two. */
	struct table latest, earlier;
	uint64_t scanned_ns;
};

void cgroup_names__scan(struct cgroup_names *names);
/*
 * The path as /proc/PID/cgroup gives it, good until the next call, or NULL. An unknown id brings a
 * new scan, unless the last was made after `since_ns`, counted from the Unix epoch.
 */
const char *cgroup_names__find(struct cgroup_names *names, uint64_t id, uint64_t since_ns);
