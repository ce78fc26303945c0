/* What is known of a file that a process has mapped. */
#pragma once

#include <stdint.h>

struct mapped_file {
	uint32_t tgid, tid; /* in our PID namespace; may be dead or 0 */
	uint64_t start, end;
	/*
	 * From BPF these describe the real inode: on overlayfs the layer's, whose device and number
	 * may differ from what fstat() says. From /proc/PID/maps, size and mtime_ns are 0.
	 */
	uint64_t device; /* makedev() form */
	uint64_t inode, size, mtime_ns;
	uint32_t mount_ns; /* the namespace's inode, or 0 */
	const char *path;  /* as the target sees it */
};

struct file_identity {
	uint64_t device, inode, size, mtime_ns;
};
