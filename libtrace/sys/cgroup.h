/* The cgroup trees: v2's, and those of v1. From a container, the host's are found through PID 1. */
#pragma once

#include <stdint.h>

#include "bpf/abi/target/cgroups.h"
#include "libtrace/base/table.h"

struct cgroup_tree {
	struct cgroup_hierarchy hierarchy;
	char *controllers; /* as /proc/PID/cgroup lists them; empty for v2 */
	char *own_mount;   /* in our mount namespace, or NULL */
	char *directory;   /* the mount that shows the most of it */
	uint64_t device;
	bool is_whole;
};

/* The mounted tree that has a controller, such as "blkio", or v2's for "". NULL if none does. */
const struct cgroup_tree *cgroup__tree(const char *controller);
/* The v1 tree that tells services apart, or NULL if v2's alone does. */
const struct cgroup_tree *cgroup__service_tree(void);

/*
 * Opens a cgroup's directory, given by its path or as /proc/PID/cgroup names it, which is tried in
 * v2 first. Returns the descriptor; -EMEDIUMTYPE for a directory that is no cgroup.
 */
int cgroup__open(const char *path);
/* The same cgroup, as the kernel's own structures know it. */
int cgroup__id(const char *path, struct cgroup_hierarchy *ret_hierarchy, uint64_t *ret_id);

/* What /proc/PID/cgroup has for one hierarchy, or NULL. The caller frees it. */
char *cgroup__of_process(uint32_t tgid, uint32_t hierarchy_id);

/* The processes in an open cgroup and in those below it, as a set of uint32_t tgids. */
struct table cgroup__members(int fd);

/* Shows a cgroup and those below it, parents first. Paths are as /proc/PID/cgroup has them. */
void cgroup__walk(const struct cgroup_tree *tree, const char *path,
		  void (*visit)(void *context, uint64_t key, const char *path), void *context);
