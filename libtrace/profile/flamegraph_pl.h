/* The options that only flamegraph.pl's scripts need, so that flamegraph can stand in its place. */
#pragma once

#include "libtrace/cli/word_list.h"
#include "libtrace/profile/flame_picture.h"

struct flamegraph_pl {
	struct flame_sizes sizes;
	const char *subtitle, *notes, *palette;
	double factor, total, min_percent;
	bool negate, flamechart;
	struct word_list without_effect;
};
#define FLAMEGRAPH_PL_DEFAULTS                                                                     \
	{                                                                                          \
		.sizes = FLAME_DEFAULT_SIZES, .factor = 1                                          \
	}

cli_setter flamegraph_pl__set_positive, flamegraph_pl__set_min_width, flamegraph_pl__pass_over;

#define OPTS_FLAMEGRAPH_PL_LOOKS(pl)                                                               \
	CLI_STRING(0, "subtitle", "TEXT", &(pl)->subtitle, "a line below the heading"),            \
		CLI_STRING(0, "notes", "TEXT", &(pl)->notes, "another such line"),                 \
		CLI_OPTION(0, "factor", "NUMBER", flamegraph_pl__set_positive, &(pl)->factor,      \
			   "multiply every count"),                                                \
		CLI_STRING(0, "colors", "NAME", &(pl)->palette,                                    \
			   "io, wakeup, chain and blue give off-CPU colours", .alias = "color")

#define OPTS_FLAMEGRAPH_PL_SIZES(pl)                                                               \
	CLI_RANGE(0, "width", "PIXELS", &(pl)->sizes.width, 100, 100000,                           \
		  "of an SVG picture (1200)"),                                                     \
		CLI_RANGE(0, "height", "PIXELS", &(pl)->sizes.row_height, 2, 1000,                 \
			  "of each of its rows (17)"),                                             \
		CLI_OPTION(0, "minwidth", "PIXELS", flamegraph_pl__set_min_width, pl,              \
			   "leave out its narrower boxes; or a share, as in 1% (0.2)")

/* It is taken, with a note. */
#define WITHOUT_EFFECT(pl, name, value)                                                            \
	CLI_OPTION(0, name, value, flamegraph_pl__pass_over, pl, NULL)
/* It asks for what is always so: a name has the same colour in every graph. */
#define ALWAYS_SO(name) CLI_FLAG(0, name, &(bool){ false }, NULL)

#define OPTS_FLAMEGRAPH_PL_UNLISTED(pl)                                                            \
	ALWAYS_SO("hash"), ALWAYS_SO("cp"), WITHOUT_EFFECT(pl, "fonttype", "VALUE"),               \
		WITHOUT_EFFECT(pl, "fontsize", "VALUE"), WITHOUT_EFFECT(pl, "fontwidth", "VALUE"), \
		WITHOUT_EFFECT(pl, "nametype", "VALUE"), WITHOUT_EFFECT(pl, "nameattr", "VALUE"),  \
		WITHOUT_EFFECT(pl, "bgcolors", "VALUE"), WITHOUT_EFFECT(pl, "encoding", "VALUE"),  \
		WITHOUT_EFFECT(pl, "random", NULL),                                                \
		CLI_OPTION(0, "total", "NUMBER", flamegraph_pl__set_positive, &(pl)->total, NULL), \
		CLI_FLAG(0, "negate", &(pl)->negate, NULL),                                        \
		CLI_FLAG(0, "flamechart", &(pl)->flamechart, NULL)

/* For the stacks as they were read. It reports an option that does not suit them, and fails. */
int flamegraph_pl__scale(struct flamegraph_pl *pl, struct flame_graph *graph);
/* The root takes what the stacks leave of --total, so that widths and shares are of that. */
void flamegraph_pl__widen_root(const struct flamegraph_pl *pl, struct flame_graph *graph);
void flamegraph_pl__describe(const struct flamegraph_pl *pl, struct flame_graph *graph);
