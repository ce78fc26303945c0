/* The cgroups whose limits can hold a cgroup's processes back, in v2, v1 or both. */
#pragma once

#include <stdbool.h>

#include "libtrace/base/vec.h"

enum cgroup_controller {
	CONTROLLER_CPU,
	CONTROLLER_CPUACCT,
	CONTROLLER_MEMORY,
	CONTROLLER_PIDS,
	CONTROLLER_IO,
	CONTROLLER_CORE, /* the v2 tree itself */
	CONTROLLERS,
};

enum cgroup_relation {
	CGROUP_ABOVE, /* holds all of the processes, and perhaps others */
	CGROUP_SELF,
	CGROUP_BELOW, /* holds some of them */
};

struct cgroup_relative {
	char *path;
	const char *name; /* the end of the path, after the mount point */
	enum cgroup_relation relation;
};

/* In one controller's hierarchy. There may be no CGROUP_SELF, and with no hierarchy is nothing. */
struct cgroup_lineage {
	VEC(struct cgroup_relative) relatives; /* those above come nearest first */
	bool is_v1;
	bool is_cut; /* it has ancestors that no mount shows, as in a container */
};

/* All zeroes is an empty one. */
struct cgroup_family {
	char *path; /* of the cgroup that was named */
	struct cgroup_lineage lineages[CONTROLLERS];
};

/*
 * Takes a directory in any hierarchy, or a name as /proc/PID/cgroup has it. In other hierarchies
 * it goes by where the cgroup's processes are. -EMEDIUMTYPE for a directory that is no cgroup.
 */
int cgroup_family__find(struct cgroup_family *family, const char *name);
void cgroup_family__done(struct cgroup_family *family);

/* The path of its CGROUP_SELF, or NULL. */
const char *cgroup_lineage__own_path(const struct cgroup_lineage *lineage);
