#include "libtrace/report/textfile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/input/prom_parse.h"
#include "libtrace/sys/outfile.h"

#define OPEN_FLAGS (O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define MAX_FILE_BYTES (64 << 20)
#define LOCK_WAIT_SECONDS 30
#define LOCK_RETRY_US 2000

static int explain(int err, const char *path, size_t line)
{
	switch (err) {
	case -ENOEXEC:
		return log_error(err, "%s is not a Tracewell metrics file; name another file",
				 path);
	case -EPROTONOSUPPORT:
		return log_error(err, "%s was written by a later Tracewell; upgrade, or remove it",
				 path);
	case -EBADMSG:
		return log_error(err, "%s:%zu: the file is damaged; remove it to start from zero",
				 path, line);
	default:
		return log_errno(err, "cannot read %s", path);
	}
}

static int read_totals(int fd, const char *path, struct prom *totals)
{
	struct stat status;
	size_t line = 0;

	if (fstat(fd, &status))
		return explain(-errno, path, line);
	if (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_BYTES)
		return explain(-ENOEXEC, path, line);

	OWNED_MEM char *text = mem__alloc((size_t)status.st_size + 1, 1);
	ssize_t size = pread(fd, text, (size_t)status.st_size, 0);
	int err = size < 0 ? -errno : prom__parse(totals, text, (size_t)size, &line);

	return err ? explain(err, path, line) : 0;
}

int textfile__check(const struct output *output)
{
	const char *path = output__replaced_path(output);

	if (!path || output__format(output) != FORMAT_PROMETHEUS)
		return 0;

	OWNED_PROM struct prom totals = {};
	OWNED_FD int fd = open(path, OPEN_FLAGS);

	if (fd < 0)
		return errno == ENOENT ? 0 : explain(-errno, path, 0);
	return read_totals(fd, path, &totals);
}

static bool is_file_at(int fd, const char *path)
{
	struct stat held, named;

	return fstat(fd, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
	       held.st_ino == named.st_ino;
}

/* Whoever holds the lock replaces the file, so a lock counts only if the name still leads to it. */
static int open_locked(const char *path)
{
	uint64_t deadline_ns = clock__monotonic_ns() + LOCK_WAIT_SECONDS * NSEC_PER_SEC;

	do {
		OWNED_FD int fd = open(path, OPEN_FLAGS | O_CREAT, 0666);
		int err = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) ? -errno : 0;

		if (!err && is_file_at(fd, path))
			return TAKE_FD(fd);
		if (err && err != -EWOULDBLOCK)
			return log_errno(err, "cannot write to %s", path);
		usleep(LOCK_RETRY_US);
	} while (clock__monotonic_ns() < deadline_ns);

	return log_error(-ETIMEDOUT, "%s has been locked for %d s; lslocks shows by whom", path,
			 LOCK_WAIT_SECONDS);
}

static int write_totals(int fd, const struct prom *totals)
{
	OWNED_FD int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	OWNED_FILE FILE *stream = copy < 0 ? NULL : fdopen(copy, "w");

	if (!stream)
		return -errno;
	TAKE_FD(copy);
	prom__write(totals, stream);
	return fflush(stream) || ferror(stream) ? -errno : 0;
}

static int add_to_file(const char *path, const struct prom *metrics)
{
	OWNED_PROM struct prom totals = {};
	OWNED_FD int lock = open_locked(path);
	int err = lock < 0 ? lock : read_totals(lock, path, &totals);

	if (err)
		return err;
	if (prom__merge(&totals, metrics) || totals.metrics.count > PROM_MAX_METRICS)
		return log_error(-EINVAL,
				 "%s holds other metrics than this run's; name another file", path);

	struct replacement replacement = { .fd = -1 };

	err = replacement__open(&replacement, path) ?: write_totals(replacement.fd, &totals);
	if (!err)
		err = replacement__commit(&replacement, path);
	replacement__done(&replacement);
	return err ? log_errno(err, "cannot write to %s", path) : 0;
}

int textfile__write(struct output *output, struct prom *pending, bool is_last)
{
	const char *path = output__replaced_path(output);
	int err = 0;

	if (path)
		err = add_to_file(path, pending);
	else if (is_last)
		prom__write(pending, output__stream(output));
	else
		return 0;
	prom__done(pending);
	return err;
}
