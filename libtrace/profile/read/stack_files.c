#include "libtrace/profile/read/stack_files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/log.h"
#include "libtrace/io/input_file.h"
#include "libtrace/profile/read/formats.h"

/* What the files so far have in common. */
struct batch {
	const char *stated_unit, *stated_by;
	const char *unstated_by;
	const char *measure;
	size_t asleep, awake;
};

static int conclude(const struct input_file *file, int err, const struct line_tally *lines,
		    bool may_be_empty)
{
	static const struct input_kind kind = {
		"a stack",
		"stacks from a Tracewell tool, perf script, BCC, bpftrace, DTrace or pprof",
		READER_MAX_LINE_BYTES
	};
	const char *name = file->name;
	size_t line = lines->last;

	switch (err) {
	case -ELOOP:
		return log_error(err, "%s:%zu: the stack has over %d frames; shorten it", name,
				 line, READER_MAX_FRAMES);
	case -ENOSPC:
		return log_error(err, "%s:%zu: the graph has over %d boxes; give fewer stacks",
				 name, line, READER_MAX_NODES);
	case -ERANGE:
		return log_error(err, "%s:%zu: the count is over %g; use a larger unit", name, line,
				 READER_MAX_COUNT);
	case -EBADMSG:
		return log_error(err, "%s is damaged or cut short", name);
	case -EDOM:
		return log_error(err, "%s has negative values; give both profiles to --diff", name);
	case -ENOEXEC:
		return log_error(err, "%s is perf's own format; give the output of perf script",
				 name);
	default:
		return input_file__conclude(file, &kind, err, lines, may_be_empty);
	}
}

static int read_file(struct batch *batch, const char *path, struct stack_reader *reader,
		     size_t file_count, bool diff)
{
	OWNED_INPUT struct input_file file = {};
	int fd, err = input_file__open(&file, path);

	if (err)
		return err;
	fd = dup(fileno(file.stream));
	err = conclude(&file, fd < 0 ? -errno : any_format__read(reader, fd), &reader->lines,
		       !diff && file_count > 1);
	if (err || !reader->lines.used)
		return err;
	if (reader->compares && file_count > 1)
		return log_error(-EINVAL,
				 "%s has two counts on a line, before and after; give it alone",
				 file.name);
	if (reader->doubt)
		log_warn("%s: %s", file.name, reader->doubt);

	batch->asleep += reader->asleep;
	batch->awake += reader->awake;
	if (!reader->unit) {
		batch->unstated_by = file.name;
		return 0;
	}
	if (batch->stated_unit && strcmp(batch->stated_unit, reader->unit) != 0)
		return log_error(-EINVAL, "%s counts %s, but %s counts %s; draw them apart",
				 batch->stated_by, batch->stated_unit, file.name, reader->unit);
	if (batch->measure && reader->measure && strcmp(batch->measure, reader->measure) != 0)
		log_warn("%s and %s may measure different things", batch->stated_by, file.name);
	batch->measure = reader->measure;
	batch->stated_unit = reader->unit;
	batch->stated_by = file.name;
	return 0;
}

static void settle_unit(const struct batch *batch, struct flame_graph *graph)
{
	struct flame_caption *caption = &graph->caption;
	const char *stated = batch->stated_unit;
	bool is_time = stated && strcmp(stated, "us") == 0;

	if (is_time && caption->unit && strcmp(stated, caption->unit) != 0)
		log_warn("%s holds times, so it is not shown as %s", batch->stated_by,
			 caption->unit);
	else if (stated && batch->unstated_by && !caption->unit)
		log_warn("%s is taken to count %s, as %s does", batch->unstated_by, stated,
			 batch->stated_by);
	caption->unit = is_time ? stated : caption->unit ?: stated;
	if (stated || caption->off_cpu || !batch->asleep || batch->awake)
		return;
	caption->off_cpu = !caption->unit || strcmp(caption->unit, "us") == 0;
	if (!caption->unit)
		flame_graph__add_fact(graph, "unit",
				      "taken to be us, as every stack ends in the scheduler");
}

int stack_files__read(const char *const *paths, size_t count, bool diff, struct flame_graph *graph)
{
	struct flame_caption *caption = &graph->caption;
	struct batch batch = {};

	for (size_t i = 0; i < count; i++) {
		struct stack_reader reader = { .graph = graph,
					       .earlier_nodes = graph->nodes.count,
					       .series =
						       diff && i == 0 ? FLAME_OTHER : FLAME_MAIN };
		int err = read_file(&batch, paths[i], &reader, count, diff);

		if (err)
			return err;
		caption->off_cpu |= reader.off_cpu;
		if (diff || reader.compares) {
			caption->comparison = FLAME_DIFF;
			caption->series[FLAME_OTHER] = diff ? basename(paths[0]) : "first count";
			caption->series[FLAME_MAIN] = diff ? basename(paths[1]) : "second count";
		}
	}
	settle_unit(&batch, graph);
	return 0;
}
