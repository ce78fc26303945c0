/* biolatency: how long block I/O takes. */
#include "libtrace/block/block.h"
#include "libtrace/hist/histograms.h"

#include "biolatency.skel.h"

static struct session_options session_options = { .output.writers = hist_writers };
static struct hist_options hist_options;
static struct block_config config;
static const char *disk_name;

static const struct cli_option options[] = {
	ARGS_INTERVAL_COUNT(&session_options.schedule),
	CLI_FLAG('Q', "queued", &config.include_queued, "include the time queued in the kernel"),
	CLI_STRING('d', "disk", "DISK", &disk_name, "only this disk or partition, by name or path"),
	CLI_HEADING("A histogram for each"),
	CLI_FLAG('D', "disks", &config.by_disk, "disk"),
	CLI_FLAG('F', "flags", &config.by_flags, "operation and set of flags", .alias = "flag"),
	OPT_PER_SERVICE(&session_options.labels),
	CLI_HEADING("Output"),
	OPT_MILLISECONDS(&hist_options),
	OPTS_HIST(&hist_options, &session_options),
	OPT_LABEL(&session_options.labels),
	OPTS_TARGET(&session_options.targets, 't', 'c'),
	OPTS_SESSION(&session_options),
	{},
};

static void label(uint64_t id, const char *name, struct pool *strings, struct snapshot *snapshot,
		  void *layer)
{
	if (config.by_disk)
		labels__add(&snapshot->group, strings, "disk", *name ? name : "?");
	if (config.by_flags) {
		OWNED_MEM char *flags = block_layer__describe(layer, (__u32)id);

		labels__add(&snapshot->group, strings, "flags", flags);
	}
}

static int run(void)
{
	int err = disk_name ? block_target__find(disk_name, &config.target) : 0;

	if (err)
		return err;
	config.wants_submitters = session_options.labels.per_service;
	config.filter_tasks = targets__are_named(&session_options.targets);

	OWNED(session) *session = session__new(&session_options);
	struct biolatency_bpf *skel = session ? SESSION_OPEN(session, biolatency_bpf) : NULL;
	struct block_layer *layer =
		skel ? block_layer__new(session, BLOCK_BPF(skel), config) : NULL;

	if (!layer)
		return -errno;

	struct hist_tool tool = {
		.name = "biolatency",
		.variant = config.include_queued ? "queued" : NULL,
		.scale = config.by_disk || config.by_flags ? HIST_FEW_GROUPS : HIST_ONE_GROUP,
		.label = label,
		.context = layer,
	};

	histograms__new(session, HIST_BPF(skel), &tool, &hist_options);
	return session__run(session, "Tracing block device I/O... Hit Ctrl-C to end.");
}

const struct cli biolatency_tool = {
	.question = "How long does block I/O take?",
	.summary = "Show how long block I/O takes, as a histogram.",
	.examples = "biolatency                     # until Ctrl-C\n"
		    "biolatency -mT 1 10            # ten one-second reports, in ms\n"
		    "biolatency -DF 5 1             # by disk and by kind of request\n"
		    "biolatency -Q -d sda           # one disk, with the time queued\n"
		    "biolatency -D -o io.jsonl 10 1 # from cron: append a snapshot\n",
	.options = options,
	.run = run,
};
