/*
 * Finds files that another user can replace with anything, or put on a mount that hangs. Each call
 * gives a new O_PATH descriptor, which touches no FIFO or device, or a negative errno: -ETIMEDOUT
 * for a hang. Even fstat() on it may hang, so its status comes with it, unless ret_status is NULL.
 * guarded_file.h reads it.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

/* An absolute path of our own making, such as a link in /proc. */
int rootfs__follow(const char *path, struct stat *ret_status);
/* A path that the user gave, which must pass access(). Also gives what realpath() makes of it. */
int rootfs__resolve(const char *path, int access_mode, char ret_real[static PATH_MAX]);
/* A thread's root directory. */
int rootfs__of(uint32_t tid, struct stat *ret_status);
/* Neither ".." nor a symlink can lead out of the root. The flags are those of open(). */
int rootfs__find(int root_fd, const char *path, int flags, struct stat *ret_status);

/* Records that a file, or a path below it unless that is NULL, did not answer. */
void rootfs__note_hang(int path_fd, const char *below);
/* A line on the paths that have newly hung, or on blocked look-ups, to be freed; or NULL. */
char *rootfs__next_problem(void);
