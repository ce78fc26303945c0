#include "libtrace/profile/folded_files.h"

#include "libtrace/base/log.h"
#include "libtrace/profile/folded.h"
#include "libtrace/io/input_file.h"

static int conclude(const struct input_file *file, int err, const struct line_tally *lines,
		    bool may_be_empty)
{
	static const struct input_kind kind = { "a stack", "a stack tool's -f output",
						FOLDED_MAX_LINE_BYTES };
	const char *name = file->name;
	size_t line = lines->last;

	switch (err) {
	case -ELOOP:
		return log_error(err, "%s:%zu: the stack has over %d frames; shorten it", name,
				 line, FOLDED_MAX_FRAMES);
	case -ENOSPC:
		return log_error(err, "%s:%zu: the graph has over %d boxes; give fewer stacks",
				 name, line, FOLDED_MAX_NODES);
	case -ERANGE:
		return log_error(err, "%s:%zu: the count is over %g; use a larger unit", name, line,
				 FOLDED_MAX_COUNT);
	default:
		return input_file__conclude(file, &kind, err, lines, may_be_empty);
	}
}

int folded_file__read(const char *path, struct flame_graph *graph, enum flame_series series,
		      bool may_be_empty)
{
	struct folded_reader reader = { .graph = graph, .series = series };
	OWNED_INPUT struct input_file file = {};
	int err = input_file__open(&file, path)
			  ?: conclude(&file, folded_reader__read(&reader, file.stream),
				      &reader.lines, may_be_empty);

	if (err)
		return err;
	if (reader.with_two_counts && reader.with_two_counts == reader.lines.used)
		log_warn("%s: every line ends in two numbers, and only the last is its count; "
			 "to compare, use --diff BEFORE AFTER",
			 file.name);
	graph->caption.off_cpu |= reader.has_wakers;
	return 0;
}
