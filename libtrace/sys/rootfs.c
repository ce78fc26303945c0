#include "libtrace/sys/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A rename anywhere on the host can interrupt a confined look-up. */
#define MAX_LOOKUP_ATTEMPTS 8

static int or_errno(int fd)
{
	return fd < 0 ? -errno : fd;
}

int rootfs__of(uint32_t tid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/root", tid);
	return or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int rootfs__find(int root_fd, const char *path, int flags)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = -EAGAIN;

	for (int i = 0; i < MAX_LOOKUP_ATTEMPTS && fd == -EAGAIN; i++)
		fd = or_errno((int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how)));
	return fd;
}

/* These call themselves regular, but opening or reading one can block or have effects. */
static bool is_kernel_interface(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) || filesystem.f_type == PROC_SUPER_MAGIC ||
	       filesystem.f_type == SYSFS_MAGIC || filesystem.f_type == DEBUGFS_MAGIC ||
	       filesystem.f_type == TRACEFS_MAGIC;
}

int rootfs__open_regular(int path_fd, struct stat *ret_status)
{
	char path[32];

	if (fstat(path_fd, ret_status))
		return -errno;
	if (!S_ISREG(ret_status->st_mode) || is_kernel_interface(path_fd))
		return -EINVAL;

	/* O_NONBLOCK, or the holder of a lease could keep us waiting. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	return or_errno(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}
