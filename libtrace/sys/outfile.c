#include "libtrace/sys/outfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define MAX_LINKS 16
#define LOCK_WAIT_NS (2 * NSEC_PER_SEC)

/* Of the part up to and including the last slash. */
static int directory_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (int)(slash - path) + 1 : 0;
}

int outfile__resolve(const char *path, char **ret_path)
{
	OWNED_MEM char *current = mem__strdup(path);

	for (int links = 0; links < MAX_LINKS; links++) {
		char target[PATH_MAX] = {};
		struct stat status;
		OWNED_FD int link = open(current, O_PATH | O_NOFOLLOW | O_CLOEXEC);

		if (link < 0 || fstat(link, &status) || !S_ISLNK(status.st_mode)) {
			*ret_path = TAKE_PTR(current);
			return 0;
		}
		if (status.st_uid != 0 && status.st_uid != geteuid())
			break;
		if (readlinkat(link, "", target, sizeof(target) - 1) < 0)
			return -errno;

		OWNED_MEM char *previous = current;

		current = mem__printf("%.*s%s", target[0] == '/' ? 0 : directory_length(previous),
				      previous, target);
	}
	return -ELOOP;
}

/* Hidden, and with an ending that no collector reads. */
static char *temporary_name(const char *path)
{
	uint64_t now_ns = clock__monotonic_ns();

	return mem__printf("%.*s.tracewell-%016" PRIx64 ".tmp", directory_length(path), path,
			   hash__bytes(&now_ns, sizeof(now_ns)));
}

static int create_new(const char *name)
{
	int fd = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);

	return fd < 0 ? -errno : fd;
}

bool outfile__is_mount_point(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

int replacement__open(struct replacement *replacement, const char *path)
{
	OWNED_MEM char *directory = mem__printf("%.*s.", directory_length(path), path);

	replacement->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	replacement->can_be_linked = replacement->fd >= 0;
	if (replacement->can_be_linked)
		return 0;

	/* NFS and older overlayfs have no such files, and a name would outlast a killed run. */
	OWNED_MEM char *name = temporary_name(path);
	int fd = create_new(name);

	if (fd < 0)
		return fd;
	unlink(name);
	replacement->fd = fd;
	return 0;
}

/* Gives it the owner and mode of the file that it replaces, and puts it on the disk. */
static int finish_file(int fd, const char *path)
{
	struct stat old;

	if (lstat(path, &old) == 0 && S_ISREG(old.st_mode)) {
		/* Without the right to give the file away, it becomes ours. */
		if (fchown(fd, old.st_uid, old.st_gid) && errno == EDQUOT)
			return -errno;
		fchmod(fd, old.st_mode & ACCESSPERMS);
	}
	return fdatasync(fd) && errno != EINVAL ? -errno : 0;
}

static int link_as(int fd, const char *name, const char *path)
{
	OWNED_MEM char *source = mem__printf("/proc/self/fd/%d", fd);
	int err = finish_file(fd, path);

	return err ?: linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) ? -errno : 0;
}

static int copy_as(int fd, const char *name, const char *path)
{
	OWNED_FD int copy = create_new(name);
	off_t offset = 0;
	ssize_t sent;

	if (copy < 0)
		return copy;
	while ((sent = sendfile(copy, fd, &offset, INT_MAX)) > 0)
		continue;

	int err = sent < 0 ? -errno : finish_file(copy, path);

	if (err)
		unlink(name);
	return err;
}

int replacement__commit(struct replacement *replacement, const char *path)
{
	OWNED_MEM char *name = temporary_name(path);
	int err = (replacement->can_be_linked ? link_as : copy_as)(replacement->fd, name, path);

	if (!err && rename(name, path)) {
		err = -errno;
		unlink(name);
	}
	return err;
}

void replacement__done(struct replacement *replacement)
{
	owned__close(&replacement->fd);
}

/* Any reader can hold the lock for ever, so the wait is bounded. */
static bool lock_briefly(int fd)
{
	uint64_t deadline_ns = clock__monotonic_ns() + LOCK_WAIT_NS;

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || clock__monotonic_ns() > deadline_ns)
			return false;
		usleep(2000);
	}
	return true;
}

static int write_all(int fd, const char *data, size_t size)
{
	while (size) {
		ssize_t written = write(fd, data, size);

		if (written < 0)
			return -errno;
		data += written;
		size -= written;
	}
	return 0;
}

int outfile__append(const char *path, const char *lines, size_t size)
{
	OWNED_FD int fd =
		open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
	struct stat status;
	char last = '\n';
	int err = 0;

	if (fd < 0)
		return -errno;

	/* One write to a local file is atomic even unlocked; only taking it back is not. */
	bool locked = lock_briefly(fd);

	if (fstat(fd, &status))
		return -errno;
	/* A run that was killed in mid-write left a cut line, which must not swallow ours. */
	if (size && status.st_size && pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n')
		err = write_all(fd, "\n", 1);
	if (!err)
		err = write_all(fd, lines, size);
	if (err && locked && ftruncate(fd, status.st_size))
		return -errno;
	return err;
}
