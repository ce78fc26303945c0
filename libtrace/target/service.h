/*
 * What a cgroup's work is called: its container (NAMESPACE/POD/CONTAINER under Kubernetes, or 12
 * digits of the ID if no name is found), else its systemd unit, else its path. Names are printable,
 * and the caller frees them. A container's takes a few reads of files.
 */
#pragma once

/* Takes a path as /proc/PID/cgroup has it, in any hierarchy. */
char *service__of_path(const char *path);
