#include "libtrace/io/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/appendix.h"
#include "libtrace/io/series.h"

enum destination {
	TO_STDOUT,
	TO_DEVICE, /* or FIFO */
	TO_REPLACEMENT,
	TO_APPENDED,
	TO_SERIES,
};

struct series_state {
	size_t keep;
	struct series_time time; /* of the file under way */
	bool has_begun, has_warned_of_pruning;
	int write_err, writer_err; /* of that file; a writer has reported its own */
	int first_loss;
};

struct output {
	const struct writer *writer;
	void *state;
	int failure;
	enum format format;
	enum destination destination;
	const char *name; /* for messages */
	struct place place;
	char *filter;
	FILE *stream;
	struct outlet outlet;
	struct replacement replacement;
	struct appendix appendix; /* TO_APPENDED: the lines of the report under way */
	struct series_state series;
};

/* The folder is found afresh for each file, since it may have been moved away and made again. */
static int open_next_in_series(struct output *output)
{
	if (output->replacement.fd >= 0)
		return 0;
	place__done(&output->place);

	int err = series__find(&output->place, output->name)
			  ?: replacement__open(&output->replacement, &output->place);

	output->outlet.fd = output->replacement.fd;
	return err;
}

static int write_in_series(struct output *output, const char *data, size_t size)
{
	int *err = &output->series.write_err;

	*err = *err ?: open_next_in_series(output) ?: outlet__write(&output->outlet, data, size);
	return *err;
}

static ssize_t write_through(void *context, const char *data, size_t size)
{
	struct output *output = context;

	if (output__is_series(output)) {
		write_in_series(output, data, size);
		return (ssize_t)size;
	}
	if (output->destination == TO_APPENDED) {
		appendix__add(&output->appendix, data, size);
		return (ssize_t)size;
	}
	log_progress_clear();
	return outlet__write(&output->outlet, data, size) ? 0 : (ssize_t)size;
}

static bool is_standard_output(const struct stat *file)
{
	struct stat out;

	return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
	       out.st_ino == file->st_ino;
}

/* Earlier runs have added to such a file, and another format would ruin it. */
static bool holds_other_history(const struct output *output, const struct stat *file)
{
	enum format held = format__of_ending(output->name);

	return file->st_size && held != output->format &&
	       (held == FORMAT_JSON || held == FORMAT_PROMETHEUS);
}

int output__explain(const struct output *output, int err)
{
	if (err == PLACE_PLANTED)
		return log_error(
			err,
			"%s leads to a name or link that another user made (namei -l shows it); name another file",
			output->name);
	return log_errno(err, "cannot write to %s", output->name);
}

static int open_device(struct output *output)
{
	const struct place *place = &output->place;
	int fd = place__open(place, O_WRONLY | O_APPEND, 0);

	if (fd < 0)
		return fd;
	output->destination = TO_DEVICE;
	output->outlet.fd = fd;
	return 0;
}

static int open_regular_file(struct output *output)
{
	const struct place *place = &output->place;
	bool is_added_to = output->format == FORMAT_JSON || output->format == FORMAT_PROMETHEUS;

	/* Root can put a file of its own in a planted one's place. */
	if (place->exists && place__is_planted(place, &place->file) && (is_added_to || geteuid()))
		return PLACE_PLANTED;
	if (place->exists && faccessat(place->folder_fd, place->name, W_OK, AT_EACCESS))
		return -errno;
	output->destination = output->format == FORMAT_JSON ? TO_APPENDED : TO_REPLACEMENT;

	/* For a file to append to, this only shows that it can be created. */
	int err = output->destination == TO_REPLACEMENT || !place->exists
			  ? replacement__open(&output->replacement, place)
			  : 0;

	output->outlet.fd = output->replacement.fd;
	return err;
}

static int open_series(struct output *output)
{
	if (!series__is_pattern(output->name))
		return cli__usage_error("%s: " SERIES_MARK " goes once, in the file's own name",
					output->name);
	output->destination = TO_SERIES;
	output->series.time.wall_ns = clock__wall_ns();

	int err = open_next_in_series(output);
	OWNED_MEM char *longest =
		series__name(output->place.name, (struct series_time){ .is_exact = true });

	if (!err && strlen(longest) > NAME_MAX)
		err = -ENAMETOOLONG;
	return err ? output__explain(output, err) : 0;
}

static int open_file(struct output *output)
{
	if (strstr(output->name, SERIES_MARK))
		return open_series(output);

	const struct place *place = &output->place;
	int err = place__find(&output->place, output->name);

	if (err)
		return output__explain(output, err);
	if (place->exists && text__starts_with(output->name, "/dev/") &&
	    is_standard_output(&place->file))
		return 0;
	if (place->exists && holds_other_history(output, &place->file))
		return cli__usage_error("%s holds another format than %s; name another file",
					output->name, format_names[output->format - FORMAT_TEXT]);

	bool is_device = place->exists && (!S_ISREG(place->file.st_mode) || place->is_descriptor);

	if (!is_device && output->format != FORMAT_JSON && place__is_mount_point(place))
		return log_error(-EBUSY,
				 "cannot replace %s, which is a mount point; mount its folder",
				 output->name);
	err = is_device ? open_device(output) : open_regular_file(output);
	return err ? output__explain(output, err) : 0;
}

int output__open(const char *path, const struct writer *writer, size_t keep,
		 struct output **ret_output)
{
	OWNED(output) *output = MEM_NEW(struct output);
	bool named = strcmp(path, "-") != 0;

	output->writer = writer;
	output->format = writer->format;
	output->state = mem__alloc(1, writer->state_size ?: 1);
	output->name = named ? path : "standard output";
	output->outlet.fd = STDOUT_FILENO;
	output->replacement.fd = -1;
	output->place = PLACE_NONE;
	output->appendix.place = &output->place;
	output->series.keep = keep;

	int err = named ? open_file(output) : 0;

	if (err)
		return err;
	if (output->format == FORMAT_PPROF && isatty(output->outlet.fd))
		return cli__usage_error("pprof is a binary format; give -o FILE.pb.gz");
	output->stream =
		fopencookie(output, "w", (cookie_io_functions_t){ .write = write_through });
	if (!output->stream)
		return log_errno(-errno, "cannot write to %s", output->name);
	/* Only the main thread writes, and the lock would be taken for each character. */
	__fsetlocking(output->stream, FSETLOCKING_BYCALLER);
	err = writer->check ? writer->check(output) : 0;
	if (!err)
		*ret_output = TAKE_PTR(output);
	return err;
}

void output__free(struct output *output)
{
	if (!output)
		return;
	if (output->writer->done)
		output->writer->done(output->state);
	free(output->state);
	if (output->stream)
		fclose(output->stream);
	if (output->destination == TO_DEVICE)
		owned__close(&output->outlet.fd);
	outlet__done(&output->outlet);
	replacement__done(&output->replacement);
	appendix__done(&output->appendix);
	place__done(&output->place);
	free(output->filter);
	free(output);
}

const char *output__name(const struct output *output)
{
	return output->name;
}

enum format output__format(const struct output *output)
{
	return output->format;
}

void *output__state(const struct output *output)
{
	return output->state;
}

FILE *output__stream(const struct output *output)
{
	return output->stream;
}

struct outlet *output__outlet(struct output *output)
{
	return &output->outlet;
}

bool output__is_stdout(const struct output *output)
{
	return output->destination == TO_STDOUT;
}

bool output__is_series(const struct output *output)
{
	return output->destination == TO_SERIES;
}

bool output__gathers_in_memory(const struct output *output)
{
	return output->destination == TO_APPENDED && !appendix__can_spool(&output->appendix);
}

bool output__has_same_destination(const struct output *a, const struct output *b)
{
	if (output__is_stdout(b))
		return output__is_stdout(a) || (a->place.exists && S_ISREG(a->place.file.st_mode) &&
						is_standard_output(&a->place.file));
	if (output__is_stdout(a))
		return output__has_same_destination(b, a);

	struct stat folder_a, folder_b;

	return !fstat(a->place.folder_fd, &folder_a) && !fstat(b->place.folder_fd, &folder_b) &&
	       folder_a.st_dev == folder_b.st_dev && folder_a.st_ino == folder_b.st_ino &&
	       strcmp(a->place.name, b->place.name) == 0;
}

const char *output__replaced_path(const struct output *output)
{
	return output->destination == TO_REPLACEMENT ? output->name : NULL;
}

void output__add_filter(struct output *output, const char *option, const char *value)
{
	OWNED_MEM char *before = output->filter;

	output->filter = mem__printf("%s%s%s%s%s", before ?: "", before && *before ? " " : "",
				     option, value ? " " : "", value ?: "");
}

const char *output__filter(const struct output *output)
{
	return output->filter;
}

int output__failure(const struct output *output)
{
	return output->failure;
}

void output__fail(struct output *output, int err)
{
	int *first = output__is_series(output) ? &output->series.writer_err : &output->failure;

	*first = *first ?: err;
}

int output__write(struct output *output, const void *report)
{
	if (!output->failure)
		output__fail(output, output->writer->write(output, report));
	return output->failure;
}

int output__flush(struct output *output)
{
	if (output->failure)
		return output->failure;

	int err = fflush(output->stream) ? -errno : 0;

	if (output__is_series(output))
		return 0;
	/* Of an earlier failure, stdio keeps only a flag. */
	err = outlet__write(&output->outlet, NULL, 0) ?: err;
	if (!err && !appendix__is_empty(&output->appendix))
		err = appendix__commit(&output->appendix, output->name);
	output->failure = err && err != -EPIPE ? output__explain(output, err) : err;
	return output->failure;
}

static void prune_series(struct output *output)
{
	struct series_state *series = &output->series;
	int err = series->keep ? series__prune(&output->place, series->time, series->keep) : 0;

	if (err && !series->has_warned_of_pruning)
		log_warn("cannot remove the older files of %s: %s", output->name, strerror(-err));
	series->has_warned_of_pruning = err;
}

static void end_file_in_series(struct output *output)
{
	struct series_state *series = &output->series;

	fflush(output->stream);

	/* The run's end may have come during this report, and had its writes postponed. */
	int err = series->writer_err
			  ?: write_in_series(output, NULL, 0)
			  ?: outlet__drain(&output->outlet);

	err = err ?: series__add(&output->place, &output->replacement, &series->time);

	OWNED_MEM char *name = series__name(output->name, series->time);

	if (!err)
		prune_series(output);
	else if (!series->writer_err)
		log_error(err, "the report for %s is lost: %s", name,
			  err == PLACE_PLANTED ? "another user made its folder" : strerror(-err));
	series->first_loss = series->first_loss ?: err;
	series->write_err = series->writer_err = output->outlet.write_errno = 0;
	outlet__done(&output->outlet);
	replacement__done(&output->replacement);
}

void output__begin_interval(struct output *output, uint64_t wall_ns, uint64_t interval_ns)
{
	struct series_state *series = &output->series;

	if (!output__is_series(output))
		return;
	if (series->has_begun) {
		end_file_in_series(output);
		if (output->writer->done)
			output->writer->done(output->state);
		memset(output->state, 0, output->writer->state_size);
	}
	series->has_begun = true;
	series->time = (struct series_time){ wall_ns, interval_ns && interval_ns < NSEC_PER_SEC };
}

int output__commit(struct output *output)
{
	if (output__is_series(output)) {
		end_file_in_series(output);
		return output->failure = output->series.first_loss;
	}

	int err = output__flush(output);

	if (err)
		return err;
	/* A Prometheus file is replaced under a lock, by io/textfile.c. */
	if (output->destination == TO_REPLACEMENT && output->format != FORMAT_PROMETHEUS)
		err = replacement__commit(&output->replacement, &output->place);
	else if (output->destination == TO_APPENDED)
		err = appendix__commit(&output->appendix, output->name);
	output->failure = err ? output__explain(output, err) : 0;
	return output->failure;
}
