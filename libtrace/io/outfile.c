#include "libtrace/io/outfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define LOCK_WAIT_NS (2 * NSEC_PER_SEC)
#define LOCK_RETRY_US 2000

/* Hidden, and with an ending that no collector reads. */
static char *temporary_name(void)
{
	uint64_t now_ns = clock__monotonic_ns();

	return mem__printf(".tracewell-%016" PRIx64 ".tmp", hash__bytes(&now_ns, sizeof(now_ns)));
}

static int create_new(const struct place *place, const char *name)
{
	int fd = openat(place->folder_fd, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);

	return fd < 0 ? -errno : fd;
}

int replacement__open(struct replacement *replacement, const struct place *place)
{
	replacement->fd = openat(place->folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	replacement->can_be_linked = replacement->fd >= 0;
	if (replacement->can_be_linked)
		return 0;

	/* NFS and older overlayfs have no such files, and a name would outlast a killed run. */
	OWNED_MEM char *name = temporary_name();
	int fd = create_new(place, name);

	if (fd < 0)
		return fd;
	unlinkat(place->folder_fd, name, 0);
	replacement->fd = fd;
	return 0;
}

/* Gives it the owner and mode of the file that it replaces, and puts it on the disk. */
static int finish_file(int fd, const struct place *place)
{
	struct stat old;

	if (fstatat(place->folder_fd, place->name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(old.st_mode) && !place__is_planted(place, &old)) {
		/* Without the right to give the file away, it becomes ours. */
		if (fchown(fd, old.st_uid, old.st_gid) && errno == EDQUOT)
			return -errno;
		fchmod(fd, old.st_mode & ACCESSPERMS);
	}
	return fdatasync(fd) && errno != EINVAL ? -errno : 0;
}

static int link_as(int fd, const char *name, const struct place *place)
{
	OWNED_MEM char *source = mem__printf("/proc/self/fd/%d", fd);
	int err = finish_file(fd, place);

	if (!err && linkat(AT_FDCWD, source, place->folder_fd, name, AT_SYMLINK_FOLLOW))
		return -errno;
	return err;
}

static int copy_as(int fd, const char *name, const struct place *place)
{
	OWNED_FD int copy = create_new(place, name);
	off_t offset = 0;
	ssize_t sent;

	if (copy < 0)
		return copy;
	while ((sent = sendfile(copy, fd, &offset, INT_MAX)) > 0)
		continue;

	int err = sent < 0 ? -errno : finish_file(copy, place);

	if (err)
		unlinkat(place->folder_fd, name, 0);
	return err;
}

int replacement__commit(struct replacement *replacement, const struct place *place)
{
	OWNED_MEM char *name = temporary_name();
	int err = (replacement->can_be_linked ? link_as : copy_as)(replacement->fd, name, place);

	if (!err && renameat(place->folder_fd, name, place->folder_fd, place->name)) {
		err = -errno;
		unlinkat(place->folder_fd, name, 0);
	}
	return err;
}

int replacement__commit_as_new(struct replacement *replacement, const struct place *place,
			       const char *name)
{
	if (replacement->can_be_linked)
		return link_as(replacement->fd, name, place);

	OWNED_MEM char *copy = temporary_name();
	int folder = place->folder_fd, err = copy_as(replacement->fd, copy, place);

	if (err || renameat2(folder, copy, folder, name, RENAME_NOREPLACE) == 0)
		return err;
	/* NFS lacks that flag. */
	if (errno != EINVAL || linkat(folder, copy, folder, name, 0))
		err = -errno;
	unlinkat(folder, copy, 0);
	return err;
}

void replacement__done(struct replacement *replacement)
{
	owned__close(&replacement->fd);
}

bool outfile__lock_briefly(int fd)
{
	static bool has_given_up;
	uint64_t deadline_ns = clock__monotonic_ns() + LOCK_WAIT_NS;

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || has_given_up)
			return false;
		has_given_up = clock__monotonic_ns() > deadline_ns;
		usleep(LOCK_RETRY_US);
	}
	return true;
}

/* Its holder removes the file, so a lock counts only if the name still leads to it. */
static int try_lock(struct outfile_lock *lock)
{
	const struct place *place = &lock->place;
	struct stat file;

	if (fstatat(place->folder_fd, place->name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (!S_ISREG(file.st_mode) || place__is_planted(place, &file)) &&
	    unlinkat(place->folder_fd, place->name, S_ISDIR(file.st_mode) ? AT_REMOVEDIR : 0) &&
	    errno != ENOENT)
		return PLACE_PLANTED;

	OWNED_FD int fd = place__open(place, O_RDWR | O_CREAT | O_NONBLOCK, 0600);

	/* The folder can be written to, so this is the lock of another user's run. */
	if (fd == -EACCES)
		return -EWOULDBLOCK;
	if (fd < 0)
		return fd;
	if (flock(fd, LOCK_EX | LOCK_NB))
		return -errno;
	if (!place__holds(place, fd))
		return -EWOULDBLOCK;
	lock->fd = TAKE_FD(fd);
	return 0;
}

int outfile_lock__take(struct outfile_lock *lock, const struct place *place, unsigned int seconds)
{
	uint64_t deadline_ns = clock__monotonic_ns() + seconds * NSEC_PER_SEC;
	int err;

	*lock = (struct outfile_lock){
		.place = { .folder_fd = fcntl(place->folder_fd, F_DUPFD_CLOEXEC, 0),
			   .name = mem__printf(".%.200s.lock", place->name),
			   .folder = place->folder },
		.fd = -1,
	};
	if (lock->place.folder_fd < 0)
		return -errno;
	while ((err = try_lock(lock)) == -EWOULDBLOCK) {
		if (clock__monotonic_ns() > deadline_ns)
			return -ETIMEDOUT;
		usleep(LOCK_RETRY_US);
	}
	return err;
}

void outfile_lock__done(struct outfile_lock *lock)
{
	if (lock->fd >= 0)
		unlinkat(lock->place.folder_fd, lock->place.name, 0);
	owned__close(&lock->fd);
	place__done(&lock->place);
}
