/* histmerge: adds up the snapshots of the histogram tools. */
#include <inttypes.h>
#include <sys/stat.h>

#include "libtrace/io/outputs.h"
#include "libtrace/base/log.h"
#include "libtrace/hist/snapshot_merger.h"
#include "libtrace/hist/hist_output.h"
#include "libtrace/hist/snapshot_files.h"

#define UNIT_AS_RECORDED ((enum hist_unit) - 1)

static struct snapshot_files files;
static struct merge_rule rule;
static struct hist_style style = { .origin = true, .panels = &rule };
static enum hist_unit unit = UNIT_AS_RECORDED;
static struct output_options output_options = { .writers = hist_writers };
static struct pool strings;

static const struct cli_option options[] = {
	OPTS_SNAPSHOT_FILES(&files),
	CLI_HEADING("What to keep apart (only the tools, by default)"),
	CLI_OPTION(0, "by", "NAME,...", snapshot_files__set_by, &rule,
		   "each host, or each service, disk, pid, --label..."),
	CLI_DURATION(0, "every", &rule.period_ns, "each period, such as 1h or 1d"),
	CLI_HEADING("Output"),
	CLI_CHOICE('m', "milliseconds", &unit, HIST_MSECS, "rows of milliseconds"),
	CLI_CHOICE('u', "microseconds", &unit, HIST_USECS, "rows of microseconds"),
	CLI_CHOICE('N', "nanoseconds", &unit, HIST_NSECS, "rows of nanoseconds"),
	OPTS_HIST_STYLE(&style),
	OPT_JSON(&output_options),
	OPTS_OUTPUT(&output_options, HIST_FORMATS_HELP),
	{},
};

static int add(struct snapshot *snapshot, void *merger)
{
	if (unit != UNIT_AS_RECORDED)
		snapshot->unit = unit;
	if (snapshot_merger__add(merger, snapshot))
		return log_error(-EOVERFLOW, "a total passes 2^63; merge less, or use --every");
	return 0;
}

static int merge(struct snapshot_list *merged)
{
	struct snapshot_merger merger;

	snapshot_merger__init(&merger, &rule, &strings);

	int err = snapshot_files__read(&files, &strings, add, &merger);

	if (!err)
		err = snapshot_files__check_by(&rule, merger.label_seen);
	snapshot_merger__finish(&merger, merged);
	return err;
}

static int write_reports(struct outputs *outputs, const struct snapshot_list *merged)
{
	const struct snapshot *first = merged->all.items, *end = first + merged->all.count;
	uint64_t lost = 0;
	int err = 0;

	for (const struct snapshot *next = first; !err && first < end; first = next) {
		for (; next < end && snapshot__same_report(first, next); next++)
			lost += next->lost;
		style.is_grouped = rule.label_count > first->fixed.count;
		err = outputs__write(outputs,
				     &(struct hist_report){ &style, first, (size_t)(next - first),
							    next == end });
	}
	if (!err && lost)
		log_warn("%" PRIu64 " events were lost in tracing, and are in no histogram", lost);
	return err;
}

static bool is_an_input(const char *name)
{
	struct stat out, in;

	if (stat(name, &out) || !S_ISREG(out.st_mode))
		return false;
	VEC_FOR_EACH(&files.paths.words, path) {
		if (stat(*path, &in) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
			return true;
	}
	return false;
}

static int run(void)
{
	OWNED(outputs) *outputs = NULL;
	OWNED_SNAPSHOTS struct snapshot_list merged = {};
	int err = outputs__open(&output_options, &outputs);

	if (err)
		return err;
	VEC_FOR_EACH(&outputs->all, output) {
		if (!output__is_stdout(*output) && is_an_input(output__name(*output)))
			return cli__usage_error(
				"%s is also an input, and would count twice; name another",
				output__name(*output));
	}
	if (outputs__find(outputs, FORMAT_PROMETHEUS) && (rule.by_host || rule.period_ns))
		return cli__usage_error(
			"a Prometheus file has no hosts or periods; use --host, --from and --to");
	err = merge(&merged) ?: write_reports(outputs, &merged);
	return err ?: outputs__commit(outputs);
}

const struct cli histmerge_tool = {
	.question = "What do saved histograms add up to, across time and hosts?",
	.summary = "Merge the JSON snapshots of histogram tools, exactly.",
	.examples = "histmerge --percentiles *.jsonl          # a fleet's latency\n"
		    "histmerge --from 2h --by host,disk *.jsonl\n"
		    "histmerge --every 1d -o daily.jsonl runqlat.jsonl\n",
	.options = options,
	.run = run,
};
