/* flamegraph: draws saved stacks. */
#include <float.h>
#include <string.h>

#include "libtrace/io/outputs.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/cli/word_list.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/flame_brief.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"
#include "libtrace/profile/read/stack_files.h"

#define MAX_FACTOR 1e20

static struct flame_sizes sizes = FLAME_DEFAULT_SIZES;

static int write_svg(struct output *output, const void *graph)
{
	flame_svg__write_sized(graph, &sizes, output__stream(output));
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
static bool diff, normalize, negate, flamechart;
static struct stack_filter filter;
static struct output_options output_options = { .writers = writers };
static const char *subtitle, *notes, *palette;
static double factor = 1, total, min_percent;
static struct word_list without_effect;

static const char *set_positive(const struct cli_option *row, const char *value)
{
	double *number = strcmp(row->name, "total") == 0 ? &total : &factor;
	char *end;

	*number = strtod(value, &end);
	return !*end && *number > 0 && *number < MAX_FACTOR ? NULL : "a number above 0";
}

static const char *set_min_width(const struct cli_option *row, const char *value)
{
	char *end;
	double number = strtod(value, &end);
	bool is_share = strcmp(end, "%") == 0;

	min_percent = is_share ? number : 0;
	sizes.min_box_width = number;
	return end > value && number >= 0 && (is_share || !*end) ? NULL : "pixels, or a percentage";
}

static const char *set_without_effect(const struct cli_option *row, const char *value)
{
	VEC_PUSH(&without_effect.words, row->name);
	return NULL;
}

/* An option of flamegraph.pl that is taken so that scripts go on working, with a note. */
#define WITHOUT_EFFECT(name, value) CLI_OPTION(0, name, value, set_without_effect, NULL, NULL)
/* One that asks for what is always so: a name has the same colour in every graph. */
#define ALWAYS_SO(name) CLI_FLAG(0, name, &(bool){ false }, NULL)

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
	CLI_STRING(0, "subtitle", "TEXT", &subtitle, "a line below the heading"),
	CLI_STRING(0, "notes", "TEXT", &notes, "another such line"),
	CLI_OPTION(0, "factor", "NUMBER", set_positive, NULL, "multiply every count"),
	CLI_STRING(0, "colors", "NAME", &palette, "io, wakeup, chain and blue give off-CPU colours",
		   .alias = "color"),
	CLI_STRING(0, "unit", "NAME", &wanted.unit,
		   "what is counted; ns, us, ms and s show as times (samples)",
		   .alias = "countname"),
	CLI_FLAG(0, "off-cpu", &wanted.off_cpu, "off-CPU colours, and counts in us"),
	CLI_FLAG(0, "inverted", &wanted.inverted, "roots at the top"),
	CLI_FLAG(0, "reverse", &wanted.reversed, "merge from the leaves, to show their callers"),
	CLI_RANGE(0, "width", "PIXELS", &sizes.width, 100, 100000, "of an SVG picture (1200)"),
	CLI_RANGE(0, "height", "PIXELS", &sizes.row_height, 2, 1000, "of each of its rows (17)"),
	CLI_OPTION(0, "minwidth", "PIXELS", set_min_width, NULL,
		   "leave out its narrower boxes; or a share, as in 1% (0.2)"),
	ALWAYS_SO("hash"),
	ALWAYS_SO("cp"),
	WITHOUT_EFFECT("fonttype", "VALUE"),
	WITHOUT_EFFECT("fontsize", "VALUE"),
	WITHOUT_EFFECT("fontwidth", "VALUE"),
	WITHOUT_EFFECT("nametype", "VALUE"),
	WITHOUT_EFFECT("nameattr", "VALUE"),
	WITHOUT_EFFECT("bgcolors", "VALUE"),
	WITHOUT_EFFECT("encoding", "VALUE"),
	WITHOUT_EFFECT("random", NULL),
	CLI_OPTION(0, "total", "NUMBER", set_positive, NULL, NULL),
	CLI_FLAG(0, "negate", &negate, NULL),
	CLI_FLAG(0, "flamechart", &flamechart, NULL),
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

static bool is_cool(const char *colors)
{
	return !strcmp(colors, "io") || !strcmp(colors, "wakeup") || !strcmp(colors, "chain") ||
	       !strcmp(colors, "blue");
}

static void note_options_without_effect(void)
{
	OWNED_MEM char *list = NULL;

	VEC_FOR_EACH(&without_effect.words, name) {
		OWNED_MEM char *earlier = list;

		list = mem__printf("%s --%s", earlier ?: "", *name);
	}
	if (list)
		log_warn("these options of flamegraph.pl have no effect:%s", list);
}

/* The root takes what the stacks leave of --total, so that widths and shares are of that. */
static void widen_root(struct flame_graph *graph)
{
	double rest = total * factor;

	VEC_FOR_EACH(&graph->nodes, node)
		rest -= node->self[FLAME_MAIN];
	if (rest < -total * factor * FLT_EPSILON)
		log_warn("--total is less than the stacks' sum, and has no effect");
	graph->nodes.items[FLAME_ROOT].self[FLAME_MAIN] += MAX(rest, 0.0);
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
	caption->cool_colors = palette && is_cool(palette);
	if (subtitle)
		flame_graph__add_fact(graph, "about", flame_graph__printf(graph, "%s", subtitle));
	if (notes)
		flame_graph__add_fact(graph, "notes", flame_graph__printf(graph, "%s", notes));
	if (flamechart)
		flame_graph__add_fact(graph, "order", "by name, not by time");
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
	if ((negate || total > 0) && graph->caption.comparison == FLAME_DIFF)
		return cli__usage_error(
			"a comparison cannot take %s",
			negate ? "--negate; give BEFORE first, and the page can show what is gone"
			       : "--total");
	if (flamechart)
		VEC_PUSH(&without_effect.words, "flamechart");
	note_options_without_effect();
	if (min_percent > 0)
		sizes.min_box_width = min_percent / 100 * (double)(sizes.width - 2L * SVG_MARGIN);

	VEC_FOR_EACH(&graph->nodes, node)
		for (int series = 0; series < FLAME_SERIES; series++)
			node->self[series] *= factor;
	if (stack_filter__is_set(&filter))
		flame_graph__add_fact(graph, FLAME_FACT_DROPPED,
				      stack_filter__prune(&filter, graph));
	if (total > 0)
		widen_root(graph);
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
