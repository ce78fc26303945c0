/*
 * Opens files that another user can replace with anything. A path is first opened with O_PATH,
 * which touches no FIFO or device, and is opened for reading only once it has been looked at.
 * Every call returns a new descriptor or a negative errno.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* A thread's root directory, with O_PATH. */
int rootfs__of(uint32_t tid);

/* With O_PATH and these flags. Neither ".." nor a symlink can lead out of the root. */
int rootfs__find(int root_fd, const char *path, int flags);

/* Reopens an O_PATH descriptor for reading. -EINVAL unless it is a regular file with stored data.
 */
int rootfs__open_regular(int path_fd, struct stat *ret_status);
