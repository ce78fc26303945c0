/*
 * A regular file that someone else controls, open for reading. One on a local file system is read
 * directly. Any other stays in the file proxy, since even closing it can hang, and once it has
 * failed to answer every call gives -ETIMEDOUT. Each call returns a negative errno on failure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "libtrace/base/owned.h"

struct guarded_file;

struct file_version {
	uint64_t size, mtime_ns;
};

/* As /proc/PID/maps would show it, which on overlayfs and btrfs is not what fstat() says. */
struct maps_identity {
	uint64_t device, inode;
};

/* Borrows an O_PATH descriptor. NULL with errno: EINVAL unless it is a file with stored data. */
struct guarded_file *guarded_file__open(int path_fd);
/* Takes the descriptor of a file that can be trusted to answer. */
struct guarded_file *guarded_file__adopt(int fd);
void guarded_file__free(struct guarded_file *file);
DEFINE_OWNED(guarded_file, guarded_file__free)

/* Returns the count, which is short only at the end of the file. */
ssize_t guarded_file__read(struct guarded_file *file, uint64_t offset, void *buffer, size_t size);
/* For a file that is not expected to change: the bytes may be those of an earlier reading. */
ssize_t guarded_file__read_cached(struct guarded_file *file, uint64_t offset, void *buffer,
				  size_t size);
int guarded_file__version(struct guarded_file *file, struct file_version *ret_version);
int guarded_file__maps_identity(struct guarded_file *file, struct maps_identity *ret_identity);
bool guarded_file__is_on_overlay(const struct guarded_file *file);
bool guarded_file__hangs(const struct guarded_file *file);

/* A descriptor that stays the file's. It may have O_PATH. */
int guarded_file__fd(const struct guarded_file *file);
/* A new descriptor from which its bytes can be mapped with no hang: of a copy, if need be. */
int guarded_file__mappable_fd(struct guarded_file *file);
