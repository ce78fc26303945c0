/* How much more memory this process could take before its cgroups or the host run short. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where the limits are. All zeroes stands for none. */
struct memory_limits {
	char meminfo[PATH_MAX];
	char cgroup[PATH_MAX]; /* the directory of the process's own, or empty */
	size_t mount_length;   /* the part of that which is the highest one in sight */
	bool is_v1;
};

struct memory_room {
	int64_t bytes;	      /* INT64_MAX if nothing could be read */
	size_t cgroup_length; /* the part of the path that is the tightest one; 0 for the host */
};

/* `proc` is where procfs is mounted. */
void memory_limits__find(struct memory_limits *limits, const char *proc);

/*
 * Page cache that the kernel can drop without harm counts as room. That is costly to learn, so a
 * result above `enough` may be too low. Calls no mem__*() function, and any thread may call it.
 */
struct memory_room memory_limits__room(const struct memory_limits *limits, int64_t enough);

/* Whether memory.oom.group makes the kernel kill this process's neighbours along with it. */
bool memory_limits__kill_as_group(const struct memory_limits *limits);
