/* lookback: finds stalls in the saved runs of usecheck and tstates. */
#include "libtrace/base/log.h"
#include "libtrace/hist/snapshot_files.h"
#include "libtrace/io/input_file.h"
#include "libtrace/io/json.h"
#include "libtrace/io/outputs.h"
#include "libtrace/use/history_picture.h"
#include "libtrace/use/history_reader.h"

static struct word_list paths, hosts;
static struct time_axis range;
static int64_t top = 3;
static struct history_report report = { .title = "Resources and threads over time" };
static struct output_options output_options = { .writers = history_writers };

static const struct cli_option options[] = {
	CLI_POSITIONAL("file", word_list__add, &paths,
		       "lines from -j or -o FILE.jsonl (standard input)", .repeated = true),
	CLI_HEADING("Which runs"),
	OPTS_TIME_RANGE(&range.start_ns, &range.end_ns),
	CLI_OPTION(0, "host", "NAME", word_list__add, &hosts,
		   "those of this host; * and ? match as in the shell"),
	CLI_HEADING("Output"),
	CLI_DURATION(0, "every", &report.period_ns,
		     "in text, a table with a row for each period, such as 10m"),
	CLI_RANGE(0, "top", "N", &top, 0, INT32_MAX, "episodes for each figure, or 0 for all (3)"),
	CLI_STRING(0, "title", "TEXT", &report.title, "the heading"),
	OPTS_OUTPUT(&output_options),
	{},
};

/* Adds to the count of usable lines. */
static int read_file(struct history_reader *reader, const char *path, size_t *used)
{
	static const struct input_kind kind = { "a run of usecheck or tstates", "their -j output",
						HISTORY_MAX_LINE_BYTES };
	OWNED_INPUT struct input_file file = {};
	struct line_tally lines = {};
	int err = input_file__open(&file, path);

	if (err)
		return err;
	err = history_reader__read(reader, file.stream, &lines);
	*used += lines.used;
	if (err == -EPROTONOSUPPORT)
		return log_error(err, "%s:%zu: the line's schema is later than %d; upgrade",
				 file.name, lines.last, JSON_SCHEMA);
	return input_file__conclude(&file, &kind, err, &lines, paths.words.count > 1);
}

static int read_files(struct history *history)
{
	struct history_reader *reader = history_reader__new(history, &hosts);
	size_t used = 0;
	int err = paths.words.count ? 0 : read_file(reader, "-", &used);

	VEC_FOR_EACH(&paths.words, path)
		err = err ?: read_file(reader, *path, &used);
	history_reader__finish(reader);
	if (!err && !used)
		return log_error(-ENODATA,
				 "no file has a run of usecheck or tstates; give their -j output");
	return err;
}

static int run(void)
{
	OWNED(outputs) *outputs = NULL;
	OWNED_HISTORY struct history history;

	history__init(&history);
	if (range.end_ns && range.end_ns <= range.start_ns)
		return cli__usage_error("--to must be later than --from");
	if (!paths.words.count && isatty(STDIN_FILENO))
		return cli__usage_error("name a file from usecheck or tstates, or pipe one in");

	int err = outputs__open(&output_options, &outputs) ?: read_files(&history);

	if (err)
		return err;
	history__finish(&history, range, (size_t)top);
	if (!history.runs)
		return log_error(-ENODATA, "no run matches; check --from, --to and --host");
	report.history = &history;
	return outputs__write(outputs, &report) ?: outputs__commit(outputs);
}

const struct cli lookback_tool = {
	.question = "When did saved runs show stalls?",
	.summary = "Find stalls in the saved runs of usecheck and tstates.",
	.examples = "lookback --from 12h hist/*.jsonl                # last night\n"
		    "lookback --from 2h --every 5m usecheck.jsonl    # as a table\n"
		    "lookback -o week.svg --from 7d hist/*.jsonl\n",
	.options = options,
	.run = run,
};
