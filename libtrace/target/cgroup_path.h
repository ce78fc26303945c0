/* What a cgroup's path says by itself, given as /proc/PID/cgroup has it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_ID_DIGITS 64

struct cgroup_path {
	/* The innermost of each, or empty. A slice counts as a unit only in ends_in_unit. */
	char container_id[CONTAINER_ID_DIGITS + 1];
	char unit[NAME_MAX + 1];
	bool ends_in_container, ends_in_unit;
	bool is_in_pod; /* the last part's parent is a Kubernetes pod's cgroup */
	/*
	 * The length of the start that leads to the nearest container or user's service manager
	 * above the last part, or 0. Whoever runs that can give any name to what is below it.
	 */
	size_t realm_length;
	uint32_t uid; /* of that manager's user, else 0 */
};

struct cgroup_path cgroup_path__parse(const char *path);
/* 12 digits of its container's ID, else its unit, else itself: printable, and to be freed. */
char *cgroup_path__name(const char *path);
/* Undoes systemd's \x2d, in place. */
void cgroup_path__unescape(char *unit);
