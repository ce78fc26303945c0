/* heatmap: draws the snapshots of the histogram tools over time. */
#include "libtrace/io/outputs.h"
#include "libtrace/hist/heat_output.h"
#include "libtrace/hist/snapshot_files.h"

static struct snapshot_files files;
static struct merge_rule rule;
static const char *title;
static struct output_options output_options = { .writers = heat_writers };

static const struct cli_option options[] = {
	OPTS_SNAPSHOT_FILES(&files),
	CLI_HEADING("Picture (a panel for each tool)"),
	CLI_OPTION(0, "by", "NAME,...", snapshot_files__set_by, &rule,
		   "a panel for each host, or each service, disk, pid, --label..."),
	CLI_STRING(0, "title", "TEXT", &title, "the heading"),
	OPTS_OUTPUT(&output_options),
	{},
};

static int add(struct snapshot *snapshot, void *map)
{
	heat_map__add(map, snapshot);
	return 0;
}

static int run(void)
{
	OWNED(heat_map) *map = heat_map__new(&rule);
	OWNED(outputs) *outputs = NULL;
	struct pool strings = {};
	int err = outputs__open(&output_options, &outputs);

	map->title = title ?: map->title;
	if (!err)
		err = snapshot_files__read(&files, &strings, add, map);
	pool__done(&strings);
	if (!err)
		err = snapshot_files__check_by(&rule, map->label_seen);
	if (!err)
		err = outputs__write(outputs, &map) ?: outputs__commit(outputs);
	return err;
}

const struct cli heatmap_tool = {
	.question = "How did latency change over time?",
	.summary = "Draw a latency heat map from the JSON snapshots of histogram tools.",
	.examples = "heatmap --from 2h disk.jsonl          # on the terminal\n"
		    "heatmap -o layers.html biolatency.jsonl runqlat.jsonl\n"
		    "heatmap --by host -o fleet.svg */biolatency.jsonl\n",
	.options = options,
	.run = run,
};
