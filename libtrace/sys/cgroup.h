/* The cgroup v2 tree. */
#pragma once

#include <stdint.h>

#include "libtrace/base/table.h"

/* Where it is mounted, or NULL. */
const char *cgroup__root(void);

/*
 * Opens a cgroup's directory, given by its path or as /proc/PID/cgroup names it.
 * Returns the descriptor; -EMEDIUMTYPE for a directory outside the v2 tree.
 */
int cgroup__open(const char *path);

/* The id that the kernel's own structures hold. */
int cgroup__id(const char *path, uint64_t *ret_id);

/* The processes in an open cgroup and in those below it, as a set of uint32_t tgids. */
struct table cgroup__members(int fd);
