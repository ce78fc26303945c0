#include "libtrace/profile/flamegraph_pl.h"

#include <float.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

#define MAX_FACTOR 1e20

const char *flamegraph_pl__set_positive(const struct cli_option *row, const char *value)
{
	double *number = row->dest;
	char *end;

	*number = strtod(value, &end);
	return !*end && *number > 0 && *number < MAX_FACTOR ? NULL : "a number above 0";
}

const char *flamegraph_pl__set_min_width(const struct cli_option *row, const char *value)
{
	struct flamegraph_pl *pl = row->dest;
	char *end;
	double number = strtod(value, &end);
	bool is_share = strcmp(end, "%") == 0;

	pl->min_percent = is_share ? number : 0;
	pl->sizes.min_box_width = number;
	return end > value && number >= 0 && (is_share || !*end) ? NULL : "pixels, or a percentage";
}

const char *flamegraph_pl__pass_over(const struct cli_option *row, const char *value)
{
	VEC_PUSH(&((struct flamegraph_pl *)row->dest)->without_effect.words, row->name);
	return NULL;
}

static void note_options_without_effect(const struct flamegraph_pl *pl)
{
	OWNED_MEM char *list = NULL;

	VEC_FOR_EACH(&pl->without_effect.words, name) {
		OWNED_MEM char *earlier = list;

		list = mem__printf("%s --%s", earlier ?: "", *name);
	}
	if (list)
		log_warn("these options of flamegraph.pl have no effect:%s", list);
}

int flamegraph_pl__scale(struct flamegraph_pl *pl, struct flame_graph *graph)
{
	if ((pl->negate || pl->total > 0) && graph->caption.comparison == FLAME_DIFF)
		return cli__usage_error(
			"a comparison cannot take %s",
			pl->negate
				? "--negate; give BEFORE first, and the page can show what is gone"
				: "--total");
	if (pl->flamechart)
		VEC_PUSH(&pl->without_effect.words, "flamechart");
	note_options_without_effect(pl);
	if (pl->min_percent > 0)
		pl->sizes.min_box_width =
			pl->min_percent / 100 * (double)(pl->sizes.width - 2L * SVG_MARGIN);
	VEC_FOR_EACH(&graph->nodes, node)
		for (int series = 0; series < FLAME_SERIES; series++)
			node->self[series] *= pl->factor;
	return 0;
}

void flamegraph_pl__widen_root(const struct flamegraph_pl *pl, struct flame_graph *graph)
{
	double total = pl->total * pl->factor, rest = total;

	if (pl->total <= 0)
		return;
	VEC_FOR_EACH(&graph->nodes, node)
		rest -= node->self[FLAME_MAIN];
	if (rest < -total * FLT_EPSILON)
		log_warn("--total is less than the stacks' sum, and has no effect");
	graph->nodes.items[FLAME_ROOT].self[FLAME_MAIN] += MAX(rest, 0.0);
}

static bool is_cool(const char *colors)
{
	return !strcmp(colors, "io") || !strcmp(colors, "wakeup") || !strcmp(colors, "chain") ||
	       !strcmp(colors, "blue");
}

void flamegraph_pl__describe(const struct flamegraph_pl *pl, struct flame_graph *graph)
{
	graph->caption.cool_colors = pl->palette && is_cool(pl->palette);
	if (pl->subtitle)
		flame_graph__add_fact(graph, "about",
				      flame_graph__printf(graph, "%s", pl->subtitle));
	if (pl->notes)
		flame_graph__add_fact(graph, "notes", flame_graph__printf(graph, "%s", pl->notes));
	if (pl->flamechart)
		flame_graph__add_fact(graph, "order", "by name, not by time");
}
