#include "libtrace/io/textfile.h"

#include <fcntl.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/prom_runs.h"
#include "libtrace/io/prom_parse.h"
#include "libtrace/io/outfile.h"

#define OPEN_FLAGS (O_RDWR | O_NONBLOCK)
#define MAX_FILE_BYTES (64 << 20)
#define LOCK_WAIT_SECONDS 30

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

	if (!path)
		return 0;

	OWNED_PROM struct prom totals = {};
	OWNED_PLACE struct place place;
	OWNED_FD int fd = place__find(&place, path) ?: place__open(&place, OPEN_FLAGS, 0);

	if (fd < 0)
		return fd == -ENOENT ? 0 : output__explain(output, fd);
	return read_totals(fd, path, &totals);
}

/* A script that holds flock(2) on the file gets its turn, and may leave another file there. */
static int open_in_turn(const struct place *place)
{
	OWNED_FD int fd = place__open(place, OPEN_FLAGS, 0);

	if (fd >= 0 && outfile__lock_briefly(fd) && !place__holds(place, fd))
		return place__open(place, OPEN_FLAGS, 0);
	return TAKE_FD(fd);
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

static void warn_of_overflow(const struct prom *totals)
{
	VEC_FOR_EACH(&totals->metrics, metric) {
		if (!metric->began_to_overflow)
			continue;
		log_warn(
			"%s has over %d label sets, so the rest are added up as " PROM_OVERFLOW_LABELS
			"; narrow the target, or remove the file to drop old ones",
			metric->name, PROM_MAX_SERIES);
		return;
	}
}

static int add_under_lock(const struct output *output, const struct place *place, struct prom *run)
{
	const char *path = output__replaced_path(output);
	OWNED_PROM struct prom totals = {};
	OWNED_FD int old = open_in_turn(place);

	if (old < 0 && old != -ENOENT)
		return output__explain(output, old);

	int err = old < 0 ? 0 : read_totals(old, path, &totals);

	if (err)
		return err;
	if (prom__add_run(&totals, run, output__filter(output)) ||
	    totals.metrics.count > PROM_MAX_METRICS)
		return log_error(-EINVAL,
				 "%s holds other metrics than this run's; name another file", path);

	struct replacement replacement = { .fd = -1 };

	err = replacement__open(&replacement, place) ?: write_totals(replacement.fd, &totals);
	if (!err)
		err = replacement__commit(&replacement, place);
	replacement__done(&replacement);
	if (err)
		return output__explain(output, err);
	warn_of_overflow(&totals);
	return 0;
}

static int add_to_file(const struct output *output, struct prom *run)
{
	const char *path = output__replaced_path(output);
	OWNED_PLACE struct place place;
	struct outfile_lock lock;
	int err = place__find(&place, path);

	if (err)
		return output__explain(output, err);
	err = outfile_lock__take(&lock, &place, LOCK_WAIT_SECONDS);
	if (err == -ETIMEDOUT)
		log_error(err, "%s has been locked for %d s; lslocks shows who holds %s", path,
			  LOCK_WAIT_SECONDS, lock.place.name);
	else if (err == PLACE_PLANTED)
		log_error(err,
			  "cannot lock %s, because another user made %s beside it; remove that",
			  path, lock.place.name);
	else
		err = err ? output__explain(output, err) : add_under_lock(output, &place, run);
	outfile_lock__done(&lock);
	return err;
}

static void write_to_stream(const struct output *output, const struct prom *run)
{
	OWNED_PROM struct prom totals = {};

	prom__merge(&totals, run);
	prom__write(&totals, output__stream(output));
	warn_of_overflow(&totals);
}

int textfile__write(struct output *output, struct prom *pending, bool is_last)
{
	int err = 0;

	if (output__replaced_path(output))
		err = add_to_file(output, pending);
	else if (is_last || output__is_series(output))
		write_to_stream(output, pending);
	else
		return 0;
	prom__done(pending);
	return err;
}
