#include "libtrace/report/folded_files.h"

#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/input/folded.h"

static int explain_failure(int err, const char *name, size_t line)
{
	switch (err) {
	case -E2BIG:
		return log_error(err, "%s:%zu: the line is over %d bytes; give one stack per line",
				 name, line, FOLDED_MAX_LINE_BYTES);
	case -ELOOP:
		return log_error(err, "%s:%zu: the stack has over %d frames; shorten it", name,
				 line, FOLDED_MAX_FRAMES);
	case -ENOSPC:
		return log_error(err, "%s:%zu: the graph has over %d boxes; give fewer stacks",
				 name, line, FOLDED_MAX_NODES);
	case -ERANGE:
		return log_error(err, "%s:%zu: the count is over %g; use a larger unit", name, line,
				 FOLDED_MAX_COUNT);
	case -EILSEQ:
		return log_error(err, "%s:1: compressed or UTF-16; pipe it through zcat or iconv",
				 name);
	default:
		return log_errno(err, "cannot read %s", name);
	}
}

int folded_file__read(const char *path, struct flame_graph *graph, enum flame_series series,
		      bool may_be_empty)
{
	struct folded_reader reader = { .graph = graph, .series = series };
	bool is_stdin = strcmp(path, "-") == 0;
	const char *name = is_stdin ? "standard input" : path;
	OWNED_FILE FILE *file = is_stdin ? NULL : fopen(path, "re");
	int err;

	if (!is_stdin && !file)
		return log_errno(-errno, "cannot read %s", path);
	err = folded_reader__read(&reader, file ?: stdin);
	if (err)
		return explain_failure(err, name, reader.line);
	if (!reader.used && !reader.skipped && may_be_empty) {
		log_warn("%s is empty", name);
		return 0;
	}
	if (!reader.used)
		return log_error(
			-ENODATA,
			"%s:%zu: %s, and no line is a stack; give a stack tool's -f output", name,
			reader.first_skipped_line ?: 1, reader.first_skipped_reason ?: "empty");

	if (reader.skipped)
		log_warn("%s:%zu: %s; skipped %zu line%s in all", name, reader.first_skipped_line,
			 reader.first_skipped_reason, reader.skipped,
			 reader.skipped == 1 ? "" : "s");
	if (reader.with_two_counts == reader.used)
		log_warn("%s: every line ends in two numbers, and only the last is its count; "
			 "to compare, use --diff BEFORE AFTER",
			 name);
	graph->caption.off_cpu |= reader.has_wakers;
	return 0;
}
