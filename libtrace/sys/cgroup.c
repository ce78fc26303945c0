#include "libtrace/sys/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"

#define MAX_DEPTH 32

const char *cgroup__root(void)
{
	static char *root;
	FILE *mounts = root ? NULL : setmntent("/proc/self/mounts", "re");

	if (!mounts)
		return root;
	for (struct mntent *mount; !root && (mount = getmntent(mounts));) {
		if (strcmp(mount->mnt_type, "cgroup2") == 0)
			root = mem__strdup(mount->mnt_dir);
	}
	endmntent(mounts);
	return root;
}

static int open_directory(const char *path)
{
	OWNED_FD int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs filesystem;

	if (fd < 0 || fstatfs(fd, &filesystem))
		return -errno;
	return filesystem.f_type == CGROUP2_SUPER_MAGIC ? TAKE_FD(fd) : -EMEDIUMTYPE;
}

int cgroup__open(const char *path)
{
	int fd = open_directory(path);

	if (fd >= 0 || !cgroup__root())
		return fd;

	OWNED_MEM char *under_root = mem__printf("%s/%s", cgroup__root(), path);
	int second_fd = open_directory(under_root);

	return second_fd >= 0 ? second_fd : fd;
}

int cgroup__id(const char *path, uint64_t *ret_id)
{
	OWNED_FD int fd = cgroup__open(path);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status))
		return -errno;
	*ret_id = status.st_ino;
	return 0;
}

static void add_members(struct table *members, int parent_fd, const char *name, int depth)
{
	OWNED_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OWNED_COUNTERS struct counters tgids = {};
	DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;

	if (!directory)
		return;
	counters__read(&tgids, TAKE_FD(fd), "cgroup.procs", COUNTERS_BARE);
	VEC_FOR_EACH(&tgids.rows, row)
		table__insert(members, &(uint32_t){ (uint32_t)row->values[0] }, NULL);
	for (struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(directory));) {
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			add_members(members, dirfd(directory), entry->d_name, depth + 1);
	}
	closedir(directory);
}

struct table cgroup__members(int fd)
{
	struct table members = TABLE_OF(uint32_t, bool);

	add_members(&members, fd, ".", 0);
	return members;
}
