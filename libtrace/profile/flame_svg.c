#include <math.h>

#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/flame_colors.h"
#include "libtrace/profile/flame_name.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"
#include "libtrace/io/markup.h"

#define MIN_LABEL_HEIGHT 11
#define LABEL_DROP 4 /* from the middle of a row to its baseline */
#define MIN_LABEL_COLUMNS 3
#define LABEL_INDENT 3
#define TITLE_BASELINE 28

struct box {
	const struct flame_node *node;
	double x, width;
	int height;
};

static void write_weight(FILE *out, const struct flame_caption *caption, double weight,
			 const char *unit)
{
	OWNED_MEM char *text = flame_caption__describe_weight(caption, weight, unit);

	markup__text(out, text);
}

static void write_details(FILE *out, const struct flame_graph *graph, const struct flame_node *node)
{
	const struct flame_caption *caption = &graph->caption;
	double main = node->total[FLAME_MAIN], other = node->total[FLAME_OTHER];

	markup__text(out, flame_graph__label(graph, node->label)->name);
	fputs(" (", out);
	write_weight(out, caption, main, caption->unit);
	fputs(", ", out);
	markup__text(out, quantity__share(main, graph->nodes.items->total[FLAME_MAIN]).text);

	if (caption->comparison == FLAME_DIFF && other == 0) {
		fputs("; new", out);
	} else if (caption->comparison == FLAME_DIFF) {
		fprintf(out, "; %+.1f%% from ", 100 * (main - other) / other);
		write_weight(out, caption, other, caption->unit);
	} else if (caption->comparison == FLAME_RATIO) {
		fputs("; ", out);
		write_weight(out, caption, other, caption->series[FLAME_OTHER]);
		if (other > 0)
			fprintf(out, ", ratio %s", quantity__rounded(main / other).text);
	}
	fputc(')', out);
}

static void write_box(FILE *out, const struct flame_graph *graph, const struct box *box, int y)
{
	double columns = floor((box->width - 2 * LABEL_INDENT) / SVG_CHARACTER_WIDTH);

	fputs("<g><title>", out);
	write_details(out, graph, box->node);
	fprintf(out, "</title><rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>",
		box->x, y, box->width > 2 ? box->width - 0.7 : box->width, box->height - 1,
		flame_color__of_node(graph, box->node).text);
	if (columns >= MIN_LABEL_COLUMNS && box->height >= MIN_LABEL_HEIGHT) {
		fprintf(out, "<text x=\"%.1f\" y=\"%d\" class=\"mono\">", box->x + LABEL_INDENT,
			y + box->height / 2 + LABEL_DROP);
		flame_name__write_fitted(out, flame_graph__label(graph, box->node->label),
					 (size_t)columns);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void write_with_tail(FILE *out, const struct flame_graph *graph, struct box box, int y)
{
	const uint32_t *tail = flame_graph__tail(graph, box.node - graph->nodes.items);
	struct flame_node shown = *box.node;

	box.node = &shown;
	do {
		write_box(out, graph, &box, y);
		y += graph->caption.inverted ? box.height : -box.height;
	} while ((shown.label = *tail++));
}

/* Returns how many rows are filled. With no stream, it only measures. */
static int write_boxes(FILE *out, const struct flame_graph *graph, const struct flame_sizes *sizes,
		       int top, int rows)
{
	double total = graph->nodes.items[FLAME_ROOT].total[FLAME_MAIN];
	OWNED_VEC VEC(double) next_x = {}; /* by depth */
	uint32_t node = FLAME_ROOT, depth = 0;
	int filled = 0;
	bool hidden;

	if (total == 0)
		return 0;
	VEC_PUSH(&next_x, SVG_MARGIN);
	do {
		struct box box = { &graph->nodes.items[node], next_x.items[depth], 0,
				   (int)sizes->row_height };
		int row = graph->caption.inverted ? (int)depth : rows - 1 - (int)depth;

		box.width = box.node->total[FLAME_MAIN] / total *
			    (double)(sizes->width - 2L * SVG_MARGIN);
		next_x.items[depth] += box.width;
		next_x.count = depth + 1;
		VEC_PUSH(&next_x, box.x);

		hidden = box.width == 0 || box.width < sizes->min_box_width;
		if (!hidden)
			filled = MAX(filled,
				     (int)(depth + 1 + flame_graph__tail_length(graph, node)));
		if (!hidden && out)
			write_with_tail(out, graph, box, top + row * box.height);
	} while ((node = flame_graph__next(graph, node, hidden, &depth)));
	return filled;
}

/* Fills lines from the left. */
struct flow {
	double x, right;
	int y;
};

static void flow__new_line(struct flow *flow)
{
	flow->x = SVG_MARGIN;
	flow->y += SVG_LINE_HEIGHT;
}

/* Returns where an item of that many characters starts. */
static double flow__place(struct flow *flow, size_t columns)
{
	double width = (double)columns * SVG_CHARACTER_WIDTH;

	if (flow->x > SVG_MARGIN && flow->x + width > flow->right)
		flow__new_line(flow);
	flow->x += width + SVG_MARGIN;
	return flow->x - width - SVG_MARGIN;
}

/* Returns the top of the graph. With no stream, it only measures. */
static int write_heading(FILE *out, const struct flame_graph *graph, int width)
{
	struct flow flow = { .right = width - SVG_MARGIN, .y = TITLE_BASELINE + 4 };
	struct flame_key key;

	if (out)
		svg__text(out, SVG_MARGIN, TITLE_BASELINE, "title", graph->caption.title);
	flow__new_line(&flow);
	VEC_FOR_EACH(&graph->caption.facts, fact) {
		OWNED_MEM char *text = mem__printf("%s: %s", fact->name, fact->value);
		double x = flow__place(&flow, markup__columns(text));

		if (out)
			svg__text(out, x, flow.y, "note", text);
	}

	flow.y += 4;
	flow__new_line(&flow);
	flame_key__init(&key, graph);
	for (size_t i = 0; i < key.count; i++) {
		double x = flow__place(&flow, markup__columns(key.entries[i].name) + 3);

		if (out)
			svg__swatch(out, x, flow.y, key.entries[i].color.text, key.entries[i].name);
	}
	return flow.y + SVG_MARGIN;
}

void flame_svg__write(const struct flame_graph *graph, FILE *out)
{
	flame_svg__write_sized(graph, &(struct flame_sizes)FLAME_DEFAULT_SIZES, out);
}

void flame_svg__write_sized(const struct flame_graph *graph, const struct flame_sizes *sizes,
			    FILE *out)
{
	OWNED(flame_graph) *reversed = graph->caption.reversed ? flame_graph__reverse(graph) : NULL;
	const struct flame_graph *shown = reversed ?: graph;
	int width = (int)sizes->width, top = write_heading(NULL, shown, width);
	int rows = write_boxes(NULL, shown, sizes, 0, 0);

	svg__begin_sized(out, width, top + MAX(rows, 1) * (int)sizes->row_height + SVG_MARGIN,
			 shown->caption.title);
	write_heading(out, shown, width);
	if (!rows)
		svg__text(out, SVG_MARGIN, top + SVG_MARGIN, "", "Nothing was recorded.");
	write_boxes(out, shown, sizes, top, rows);
	svg__end(out);
}
