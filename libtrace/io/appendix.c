#include "libtrace/io/appendix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define PART_BYTES (1 << 20)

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

/* A file that is mounted by itself may have room where its folder has none. */
bool appendix__can_spool(const struct appendix *appendix)
{
	const struct place *place = appendix->place;

	return !(place->exists && place__is_mount_point(place)) &&
	       faccessat(place->folder_fd, ".", W_OK, AT_EACCESS) == 0;
}

static void spool_lines(struct appendix *appendix, size_t size)
{
	char *rest = appendix->rest.items;

	if (!appendix->has_spool) {
		appendix->has_spool = appendix__can_spool(appendix) &&
				      replacement__open(&appendix->spool, appendix->place) == 0;
		appendix->stays_in_memory = !appendix->has_spool;
	}
	if (appendix->stays_in_memory)
		return;
	appendix->err = appendix->err ?: write_all(appendix->spool.fd, rest, size);
	VEC_PUSH(&appendix->spooled, size);
	appendix->rest.count -= size;
	memmove(rest, rest + size, appendix->rest.count);
}

void appendix__add(struct appendix *appendix, const char *data, size_t size)
{
	VEC_RESERVE(&appendix->rest, size);

	char *added = memcpy(appendix->rest.items + appendix->rest.count, data, size);
	const char *newline = memrchr(added, '\n', size);

	appendix->rest.count += size;
	if (newline && appendix->rest.count >= PART_BYTES && !appendix->stays_in_memory)
		spool_lines(appendix, newline + 1 - appendix->rest.items);
}

bool appendix__is_empty(const struct appendix *appendix)
{
	return !appendix->spooled.count && !appendix->rest.count;
}

/* Each part is one write, so that not even a run without the lock can cut into a line. */
static int write_lines(const struct appendix *appendix, int fd)
{
	OWNED_VEC VEC(char) part = {};
	off_t offset = 0;

	VEC_FOR_EACH(&appendix->spooled, size) {
		VEC_RESERVE(&part, *size);
		if (pread(appendix->spool.fd, part.items, *size, offset) != (ssize_t)*size)
			return -EIO;
		/* So that the disk need not hold the report twice. */
		fallocate(appendix->spool.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
			  (off_t)*size);
		offset += (off_t)*size;

		int err = write_all(fd, part.items, *size);

		if (err)
			return err;
	}
	return write_all(fd, appendix->rest.items, appendix->rest.count);
}

static int append(const struct appendix *appendix, const char *path)
{
	OWNED_PLACE struct place place;
	int err = place__find(&place, path);
	OWNED_FD int fd =
		err ?: place__open(&place, O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK, 0666);
	struct stat status;
	char last = '\n';

	if (fd < 0)
		return fd;

	/* One write to a local file is atomic even unlocked; only taking it back is not. */
	bool locked = outfile__lock_briefly(fd);

	if (fstat(fd, &status))
		return -errno;
	/* A run that was killed in mid-write left a cut line, which must not swallow ours. */
	if (!appendix__is_empty(appendix) && status.st_size &&
	    pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n')
		err = write_all(fd, "\n", 1);
	if (!err)
		err = write_lines(appendix, fd);
	if (err && locked && ftruncate(fd, status.st_size))
		return -errno;
	return err;
}

int appendix__commit(struct appendix *appendix, const char *path)
{
	int err = appendix->err ?: append(appendix, path);

	appendix__done(appendix);
	return err;
}

void appendix__done(struct appendix *appendix)
{
	if (appendix->has_spool)
		replacement__done(&appendix->spool);
	VEC_DONE(&appendix->spooled);
	VEC_DONE(&appendix->rest);
	*appendix = (struct appendix){ .place = appendix->place };
}
