/* Tells a file's format from its start, which is kept so that a pipe can be read too. */
#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/read/formats.h"

#define HEAD_BYTES (256 << 10)

typedef int format_reader(struct stack_reader *reader, FILE *in);

struct source {
	gzFile file;
	char *head;
	size_t head_size, replayed;
};

struct clues {
	struct stack_reader *reader;
	format_reader *format;
	size_t with_counts[3]; /* folded lines, by how many they have */
	bool below_indented, has_map;
};

static ssize_t inflate_some(gzFile file, char *buffer, size_t size)
{
	int got = gzread(file, buffer, MIN(size, HEAD_BYTES)), status;

	gzerror(file, &status);
	if (status == Z_OK)
		return got;
	if (status != Z_ERRNO)
		errno = EBADMSG;
	return -1;
}

static ssize_t read_source(void *cookie, char *buffer, size_t size)
{
	struct source *source = cookie;

	if (source->replayed == source->head_size)
		return inflate_some(source->file, buffer, size);
	size = MIN(size, source->head_size - source->replayed);
	memcpy(buffer, source->head + source->replayed, size);
	source->replayed += size;
	return (ssize_t)size;
}

/* The first line that only one format can have decides. */
static int study_line(void *context, char *line)
{
	struct clues *clues = context;
	bool is_indented = strspn(line, BLANKS), below_indented = clues->below_indented;
	char *text = stack_line__trim(line);
	OWNED_MEM char *copy = mem__strdup(text);
	size_t map_length = bpftrace__map_length(text);
	int counts = folded__counts(copy);

	clues->below_indented = is_indented && *text;
	clues->with_counts[counts]++;
	if (clues->format)
		return clues->format != folded__read;

	if (text__starts_with(text, "{\"") && !counts) {
		clues->format = stack_objects__read;
	} else if (map_length && strstr(text, "]:")) {
		clues->has_map = true;
	} else if (map_length && !counts) {
		text[map_length] = '\0';
		stack_reader__takes(clues->reader, text);
		clues->format = bpftrace__read;
	} else if (is_indented && below_indented && *text && !text[strspn(text, DIGITS)]) {
		clues->format = stack_blocks__read;
	} else if (counts && strchr(text, ';') && !is_indented) {
		clues->format = folded__read;
	} else if (perf_script__is_heading(text)) {
		clues->format = perf_script__read;
	}
	return 0;
}

static format_reader *recognize(struct stack_reader *reader, const struct source *source)
{
	OWNED_FILE FILE *head = NULL;
	struct clues clues = { .reader = reader };
	struct line_tally lines = {};

	if (pprof__starts((const uint8_t *)source->head, source->head_size))
		return pprof__read;
	head = source->head_size ? fmemopen(source->head, source->head_size, "r") : NULL;
	if (head)
		line__read_all(head, HEAD_BYTES, &lines, study_line, &clues);
	if (!clues.format)
		clues.format = clues.has_map ? bpftrace__read : folded__read;
	reader->compares =
		clues.format == folded__read && clues.with_counts[2] > clues.with_counts[1];
	return clues.format;
}

static int read_all(struct stack_reader *reader, gzFile file)
{
	OWNED_MEM char *head = mem__resize(NULL, HEAD_BYTES, 1);
	ssize_t size = inflate_some(file, head, HEAD_BYTES);
	struct source source = { .file = file, .head = head, .head_size = (size_t)size };
	OWNED_FILE FILE *in = NULL;

	if (size < 0)
		return -errno;
	if (size >= 8 && memcmp(head, "PERFILE2", 8) == 0)
		return -ENOEXEC;
	in = fopencookie(&source, "r", (cookie_io_functions_t){ .read = read_source });
	return in ? recognize(reader, &source)(reader, in) : -errno;
}

int any_format__read(struct stack_reader *reader, int fd)
{
	gzFile file = gzdopen(fd, "r");
	int err;

	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	err = read_all(reader, file);
	gzclose(file);
	stack_reader__done(reader);
	return err;
}
