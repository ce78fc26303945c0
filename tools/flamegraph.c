/* flamegraph: draws saved stacks. */
#include <string.h>

#include "libtrace/io/outputs.h"
#include "libtrace/base/clock.h"
#include "libtrace/cli/word_list.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/flame_brief.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"
#include "libtrace/profile/flamegraph_pl.h"
#include "libtrace/profile/read/stack_files.h"

static struct flamegraph_pl pl = FLAMEGRAPH_PL_DEFAULTS;

static int write_svg(struct output *output, const void *graph)
{
	flame_svg__write_sized(graph, &pl.sizes, output__stream(output));
	return 0;
}

static int write_html(struct output *output, const void *graph)
{
	flame_html__write(graph, output__stream(output));
	return 0;
}

static int write_text(struct output *output, const void *graph)
{
	flame_brief__write(graph, output);
	return 0;
}

static const struct writer writers[] = {
	{ .format = FORMAT_SVG, .write = write_svg },
	{ .format = FORMAT_HTML, .write = write_html },
	{ .format = FORMAT_TEXT, .write = write_text },
	{},
};

static struct word_list paths;
static struct flame_caption wanted;
static bool diff, normalize;
static struct stack_filter filter;
static struct output_options output_options = { .writers = writers };

static const struct cli_option options[] = {
	CLI_POSITIONAL("file", word_list__add, &paths,
		       "saved stacks; several files are added up (standard input)",
		       .repeated = true),
	CLI_HEADING("Reading"),
	CLI_CHOICE(0, "brief", &output_options.format, FORMAT_TEXT,
		   "as text, one screen of the heaviest functions and stacks"),
	OPTS_STACK_FILTER(&filter),
	OPT_IGNORE_IDLE(&filter),
	CLI_HEADING("Comparing"),
	CLI_FLAG(0, "diff", &diff, "take two files, BEFORE and AFTER, and colour the change"),
	CLI_FLAG('n', "normalize", &normalize, "in a comparison, scale BEFORE to AFTER's total"),
	CLI_HEADING("Picture"),
	CLI_STRING(0, "title", "TEXT", &wanted.title, "the heading"),
	OPTS_FLAMEGRAPH_PL_LOOKS(&pl),
	CLI_STRING(0, "unit", "NAME", &wanted.unit,
		   "what is counted; ns, us, ms and s show as times (samples)",
		   .alias = "countname"),
	CLI_FLAG(0, "off-cpu", &wanted.off_cpu, "off-CPU colours, and counts in us"),
	CLI_FLAG(0, "inverted", &wanted.inverted, "roots at the top"),
	CLI_FLAG(0, "reverse", &wanted.reversed, "merge from the leaves, to show their callers"),
	OPTS_FLAMEGRAPH_PL_SIZES(&pl),
	OPTS_FLAMEGRAPH_PL_UNLISTED(&pl),
	OPTS_OUTPUT(&output_options, "svg (the default), html, or text as with --brief"),
	{},
};

static double time_unit_ns(const char *unit)
{
	static const struct {
		const char *name;
		double ns;
	} times[] = { { "ns", 1 },
		      { "us", NSEC_PER_USEC },
		      { "µs", NSEC_PER_USEC },
		      { "ms", NSEC_PER_MSEC },
		      { "s", NSEC_PER_SEC } };

	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		if (strcmp(unit, times[i].name) == 0)
			return times[i].ns;
	return 0;
}

static void describe(struct flame_graph *graph)
{
	struct flame_caption *caption = &graph->caption;

	caption->inverted = wanted.inverted;
	caption->reversed = wanted.reversed;
	caption->unit = caption->unit ?: caption->off_cpu ? "us" : "samples";
	caption->unit_ns = time_unit_ns(caption->unit);
	caption->title = caption->title ?: caption->off_cpu ? "Off-CPU flame graph" : "Flame graph";
	if (caption->comparison == FLAME_DIFF)
		caption->title = "Differential flame graph";
	flamegraph_pl__describe(&pl, graph);
	caption->title = wanted.title ?: caption->title;
	flame_source__add_totals(graph);
	if (normalize)
		flame_graph__add_fact(
			graph, "before is scaled by",
			flame_graph__printf(graph, "%s",
					    quantity__rounded(flame_graph__normalize(graph)).text));
}

static int run(void)
{
	OWNED(flame_graph) *graph = flame_graph__new();
	OWNED(outputs) *outputs = NULL;
	int err;

	if (diff && paths.words.count != 2)
		return cli__usage_error("--diff takes two files, BEFORE and AFTER");
	if (!paths.words.count && isatty(STDIN_FILENO))
		return cli__usage_error("name a file of stacks, or pipe one in");
	if (!output_options.paths.words.count && isatty(STDOUT_FILENO) &&
	    output_options.format != FORMAT_TEXT)
		return cli__usage_error(
			"a terminal cannot show the picture; give -o FILE.html, or --brief");
	if (!paths.words.count)
		VEC_PUSH(&paths.words, "-");

	graph->caption.title = NULL;
	graph->caption.unit = wanted.unit;
	graph->caption.off_cpu = wanted.off_cpu;
	err = outputs__open(&output_options, &outputs)
		      ?: stack_files__read(paths.words.items, paths.words.count, diff, graph);
	if (err)
		return err;
	if (normalize && graph->caption.comparison != FLAME_DIFF)
		return cli__usage_error("--normalize needs --diff, or lines with two counts");
	err = flamegraph_pl__scale(&pl, graph);
	if (err)
		return err;
	if (stack_filter__is_set(&filter))
		flame_graph__add_fact(graph, FLAME_FACT_DROPPED,
				      stack_filter__prune(&filter, graph));
	flamegraph_pl__widen_root(&pl, graph);
	flame_graph__finish(graph);
	describe(graph);
	if (graph->caption.comparison == FLAME_DIFF && outputs__find(outputs, FORMAT_TEXT))
		return cli__usage_error("--brief cannot show a comparison; give -o FILE.html");
	return outputs__write(outputs, graph) ?: outputs__commit(outputs);
}

const struct cli flamegraph_tool = {
	.question = "What do saved stacks look like, and what changed between two runs?",
	.summary = "Draw a flame graph from saved stacks: ours, perf's, bpftrace's and others.",
	.examples = "flamegraph -o cpu.html cpu.folded\n"
		    "perf script | flamegraph -o cpu.html\n"
		    "flamegraph --brief --off-cpu --ignore-idle waits.folded\n"
		    "flamegraph --off-cpu -o fleet.svg host*.folded\n"
		    "flamegraph --diff before.folded after.folded -o change.html\n",
	.options = options,
	.run = run,
};
