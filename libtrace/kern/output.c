#include "libtrace/kern/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/outfile.h"

/* In the order of enum format, from FORMAT_TEXT. */
const char *const output_format_names[] = { "text",  "folded", "json", "prometheus",
					    "pprof", "svg",    "html", NULL };

enum destination {
	TO_STDOUT,
	TO_DEVICE, /* or FIFO */
	TO_REPLACEMENT,
	TO_APPENDED,
};

struct output {
	enum format format;
	enum destination destination;
	const char *name; /* for messages */
	char *path;
	FILE *stream;
	struct outlet outlet;
	struct replacement replacement;
	char *pending; /* TO_APPENDED: the lines of the report under way */
	size_t pending_size;
};

const char *output__set_format(const struct cli_option *row, const char *value)
{
	struct output_options *options = row->dest;
	int index = 0;
	const char *expected =
		cli__set_word(&(struct cli_option){ .words = row->words, .dest = &index }, value);

	options->format = FORMAT_TEXT + index;
	return expected;
}

static enum format format_of_ending(const char *path)
{
	static const struct {
		const char *ending;
		enum format format;
	} endings[] = {
		{ ".folded", FORMAT_FOLDED }, { ".jsonl", FORMAT_JSON },
		{ ".json", FORMAT_JSON },     { ".prom", FORMAT_PROMETHEUS },
		{ ".pb.gz", FORMAT_PPROF },   { ".svg", FORMAT_SVG },
		{ ".html", FORMAT_HTML },
	};

	for (size_t i = 0; path && i < ARRAY_SIZE(endings); i++) {
		if (text__ends_with(path, endings[i].ending))
			return endings[i].format;
	}
	return FORMAT_DEFAULT;
}

static int choose_format(const struct output_options *options, enum format *ret_format)
{
	static const char *const foreign[] = { ".png", ".jpg", ".pdf" };
	enum format fallback = options->default_format ?: FORMAT_TEXT;
	enum format format = options->format ?: format_of_ending(options->path) ?: fallback;

	for (size_t i = 0; options->path && !options->format && i < ARRAY_SIZE(foreign); i++) {
		if (text__ends_with(options->path, foreign[i]))
			return cli__usage_error("%s files are not written; see --format in --help",
						foreign[i]);
	}
	if (format != fallback && !(options->formats & FORMAT_BIT(format)))
		return cli__usage_error("the %s format does not apply here; see --format in --help",
					output_format_names[format - FORMAT_TEXT]);
	*ret_format = format;
	return 0;
}

static ssize_t write_through(void *context, const char *data, size_t size)
{
	struct output *output = context;

	log_progress_clear();
	return outlet__write(&output->outlet, data, size) ? 0 : (ssize_t)size;
}

static bool is_standard_output(const struct stat *file)
{
	struct stat out;

	return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
	       out.st_ino == file->st_ino;
}

/* Such a name stands for a file that someone else has open, and may go on writing to. */
static bool names_descriptor(const char *name)
{
	return strcmp(name, "/dev/stderr") == 0 || text__starts_with(name, "/dev/fd/") ||
	       text__starts_with(name, "/proc/self/fd/");
}

/* Earlier runs have added to such a file, and another format would ruin it. */
static bool holds_other_history(const struct output *output, const struct stat *file)
{
	enum format held = format_of_ending(output->name);

	return file->st_size && held != output->format &&
	       (held == FORMAT_JSON || held == FORMAT_PROMETHEUS);
}

static int open_file(struct output *output)
{
	struct stat status;
	int err = outfile__resolve(output->name, &output->path);

	if (err == -ELOOP)
		return log_error(err, "%s is a link that another user made; name the file itself",
				 output->name);

	bool exists = stat(output->name, &status) == 0;

	if (exists && text__starts_with(output->name, "/dev/") && is_standard_output(&status))
		return 0;
	if (exists && holds_other_history(output, &status))
		return cli__usage_error("%s holds another format than %s; name another file",
					output->name,
					output_format_names[output->format - FORMAT_TEXT]);
	if (err || (!exists && errno != ENOENT)) {
		err = err ?: -errno;
	} else if (exists && (!S_ISREG(status.st_mode) || names_descriptor(output->name))) {
		output->destination = TO_DEVICE;
		output->outlet.fd = open(output->name, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
		err = output->outlet.fd < 0 ? -errno : 0;
	} else if (exists && faccessat(AT_FDCWD, output->path, W_OK, AT_EACCESS)) {
		err = -errno;
	} else if (output->format != FORMAT_JSON && outfile__is_mount_point(output->path)) {
		return log_error(-EBUSY,
				 "cannot replace %s, which is a mount point; mount its folder",
				 output->name);
	} else {
		output->destination = output->format == FORMAT_JSON ? TO_APPENDED : TO_REPLACEMENT;
		/* For a file to append to, this only shows that it can be created. */
		if (output->destination == TO_REPLACEMENT || !exists)
			err = replacement__open(&output->replacement, output->path);
		output->outlet.fd = output->replacement.fd;
	}
	return err ? log_errno(err, "cannot write to %s", output->name) : 0;
}

int output__open(const struct output_options *options, struct output **ret_output)
{
	OWNED(output) *output = MEM_NEW(struct output);
	bool named = options->path && strcmp(options->path, "-") != 0;

	output->name = named ? options->path : "standard output";
	output->outlet.fd = STDOUT_FILENO;
	output->replacement.fd = -1;

	int err = choose_format(options, &output->format);

	if (!err && named)
		err = open_file(output);
	if (err)
		return err;
	if (output->format == FORMAT_PPROF && isatty(output->outlet.fd))
		return cli__usage_error("pprof is a binary format; give -o FILE.pb.gz");
	if (output->destination == TO_APPENDED)
		output->stream = open_memstream(&output->pending, &output->pending_size);
	else
		output->stream =
			fopencookie(output, "w", (cookie_io_functions_t){ .write = write_through });
	if (!output->stream)
		return log_errno(-errno, "cannot write to %s", output->name);
	*ret_output = TAKE_PTR(output);
	return 0;
}

void output__free(struct output *output)
{
	if (!output)
		return;
	if (output->stream)
		fclose(output->stream);
	if (output->destination == TO_DEVICE)
		owned__close(&output->outlet.fd);
	outlet__done(&output->outlet);
	replacement__done(&output->replacement);
	free(output->pending);
	free(output->path);
	free(output);
}

enum format output__format(const struct output *output)
{
	return output->format;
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

const char *output__replaced_path(const struct output *output)
{
	return output->destination == TO_REPLACEMENT ? output->path : NULL;
}

int output__flush(struct output *output)
{
	int err = fflush(output->stream) ? -errno : 0;

	/* Of an earlier failure, stdio keeps only a flag. */
	err = outlet__write(&output->outlet, NULL, 0) ?: err;
	if (!err && output->destination == TO_APPENDED && output->pending_size) {
		err = outfile__append(output->path, output->pending, output->pending_size);
		rewind(output->stream);
	}
	return err && err != -EPIPE ? log_errno(err, "cannot write to %s", output->name) : err;
}

int output__commit(struct output *output)
{
	int err = output__flush(output);

	if (err)
		return err;
	/* A Prometheus file is replaced under a lock, by report/textfile.c. */
	if (output->destination == TO_REPLACEMENT && output->format != FORMAT_PROMETHEUS)
		err = replacement__commit(&output->replacement, output->path);
	else if (output->destination == TO_APPENDED)
		err = outfile__append(output->path, "", 0);
	return err ? log_errno(err, "cannot write to %s", output->name) : 0;
}
