#include "libtrace/probe/kernel/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

static int mount_privately(unsigned int attributes)
{
	OWNED_FD int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;

	int fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);

	return fd < 0 ? -errno : fd;
}

int tracefs__open(void)
{
	OWNED_FD int fd = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs filesystem;

	if (fd < 0 || fstatfs(fd, &filesystem) || filesystem.f_type != TRACEFS_MAGIC)
		return mount_privately(MOUNT_ATTR_RDONLY);

	/* The usual mount is root's alone, and then as good as absent. */
	OWNED_FD int events = openat(fd, "available_events", O_RDONLY | O_CLOEXEC);

	return events < 0 ? -errno : TAKE_FD(fd);
}

int tracefs__open_writable(void)
{
	int fd = mount_privately(0);

	return fd < 0 ? tracefs__open() : fd;
}

FILE *tracefs__open_file(int root_fd, const char *path)
{
	OWNED_FD int fd = openat(root_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : fdopen(TAKE_FD(fd), "r");
}

char *tracefs__read_event(int root_fd, const char *event, const char *file)
{
	OWNED_MEM char *path = mem__printf("events/%s/%s", event, file);
	OWNED_MEM char *text = NULL;
	size_t size = 0;

	*strchr(path, ':') = '/';

	OWNED_FILE FILE *stream = tracefs__open_file(root_fd, path);

	return stream && getdelim(&text, &size, '\0', stream) > 0 ? TAKE_PTR(text) : NULL;
}
