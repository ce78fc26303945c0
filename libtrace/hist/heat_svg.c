/* The page holds the same drawing. viewer/heat.js describes its data, as HeatData. */
#include <math.h>

#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/hist/heat_picture.h"
#include "libtrace/hist/heat_scale.h"
#include "libtrace/io/markup.h"
#include "libtrace/io/page.h"

enum {
	PLOT_LEFT = 70,
	PLOT_WIDTH = 1080,
	PLOT_HEIGHT = 210,
	PANEL_HEADING = 46,
	PANEL_HEIGHT = PANEL_HEADING + PLOT_HEIGHT + 30,
	FILE_HEADING = 58,
	MIN_COLUMN_WIDTH = 2,
	MAX_ROWS = 48,
	MIN_TICK_SPACING = 20,
	KEY_CELL = 12,
};

/* From rare to common. viewer/heat.css has those of the dark theme, by these values. */
static const char *const shades[] = { "#f2c14e", "#f5a93f", "#f58f35", "#f07431", "#e65832",
				      "#d63e39", "#c02a45", "#a51f52", "#8a1d5e" };

struct plot {
	const struct heat_map *map;
	const struct heat_panel *panel;
	struct heat_rows rows;
	int top;
};

struct extent {
	double left, right;
};

static struct plot place_plot(const struct heat_map *map, size_t index, int heading)
{
	const struct heat_panel *panel = &map->panels.items[index];

	return (struct plot){ map, panel, heat_rows__fit(panel, MAX_ROWS),
			      heading + (int)index * PANEL_HEIGHT + PANEL_HEADING };
}

static double x_of(const struct heat_map *map, uint64_t wall_ns)
{
	return round(PLOT_LEFT + PLOT_WIDTH * time_axis__position(heat_map__axis(map), wall_ns));
}

static struct extent column_extent(const struct plot *plot, const struct heat_column *column)
{
	const struct heat_column *next = column + 1;
	struct extent extent = { x_of(plot->map, column->start_ns),
				 x_of(plot->map, column->end_ns) };

	extent.right = fmax(extent.right, extent.left + MIN_COLUMN_WIDTH);
	if (next < plot->panel->columns.items + plot->panel->columns.count) {
		double next_left = x_of(plot->map, next->start_ns);

		/* Less than a column's width between two is rounding, not a gap. */
		if (next_left - extent.right < MIN_COLUMN_WIDTH)
			extent.right = fmax(next_left, extent.left + 1);
	}
	return extent;
}

static double y_of(const struct plot *plot, double ns)
{
	double low = heat_rows__edge_ns(&plot->rows, 0);
	double high = heat_rows__edge_ns(&plot->rows, plot->rows.count);

	return round(plot->top + PLOT_HEIGHT * log(high / ns) / log(high / low));
}

static double row_bottom(const struct plot *plot, unsigned int row)
{
	return y_of(plot, heat_rows__edge_ns(&plot->rows, row));
}

static void write_rect(FILE *out, struct extent extent, double top, double bottom,
		       const char *attribute, const char *value)
{
	fprintf(out, "<rect x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\" %s=\"%s\"/>", extent.left,
		top, extent.right - extent.left, bottom - top, attribute, value);
}

static void write_column(FILE *out, const struct plot *plot, const struct heat_column *column,
			 bool with_title)
{
	struct extent extent = column_extent(plot, column);
	uint64_t counts[HEAT_MAX_ROWS];

	fputs("<g>", out);
	if (with_title) {
		OWNED_MEM char *span = time_axis__describe_span(column->start_ns, column->end_ns);
		OWNED_MEM char *summary = heat__describe_hist(&column->hist);

		fputs("<title>", out);
		markup__text(out, span);
		fprintf(out, ": %s</title>", summary);
	}
	write_rect(out, extent, plot->top, plot->top + PLOT_HEIGHT, "class", "plot");
	heat_rows__count(&plot->rows, column, counts);
	for (unsigned int row = 0; row < plot->rows.count; row++) {
		if (!counts[row])
			continue;
		write_rect(out, extent, row_bottom(plot, row + 1), row_bottom(plot, row), "fill",
			   shades[heat_rows__level(&plot->rows, column, counts[row],
						   ARRAY_SIZE(shades))]);
	}
	fputs("</g>\n", out);
}

static void write_latency_axis(FILE *out, const struct plot *plot)
{
	static const int multiples[] = { 1, 2, 5 };
	double low = heat_rows__edge_ns(&plot->rows, 0);
	double high = heat_rows__edge_ns(&plot->rows, plot->rows.count);
	double decade_height = PLOT_HEIGHT / log10(high / low);
	size_t per_decade =
		decade_height * log10(2) >= MIN_TICK_SPACING ? ARRAY_SIZE(multiples) : 1;
	int stride = (int)ceil(MIN_TICK_SPACING / decade_height);
	double lowest_y = plot->top + PLOT_HEIGHT;

	if (plot->rows.has_zero_row) {
		svg__text(out, PLOT_LEFT - 7, lowest_y + 1, "note end", "0");
		lowest_y -= SVG_LINE_HEIGHT;
	}
	for (int power = 0; pow(10, power) <= high; power += stride) {
		for (size_t i = 0; i < per_decade; i++) {
			double ns = multiples[i] * pow(10, power), y = y_of(plot, ns);

			if (ns < low || ns > high || y > lowest_y)
				continue;
			fprintf(out, "<path d=\"M%d %g h-4\" class=\"rule\"/>", PLOT_LEFT, y);
			svg__text(out, PLOT_LEFT - 7, y + 4, "note end",
				  quantity__duration(ns).text);
		}
	}
}

/* Laid out from the right: the scale of rates, then the hatching's meaning. */
static void write_key(FILE *out, const struct plot *plot)
{
	const struct heat_rows *rows = &plot->rows;
	double x = PLOT_LEFT + PLOT_WIDTH - 66, y = plot->top - 8;
	OWNED_MEM char *most = mem__printf("%s per s", quantity__rounded(rows->most_rate).text);

	svg__swatch(out, x, y, "url(#gap)", "no data");
	if (!rows->count)
		return;
	x -= 2 * SVG_MARGIN + (double)markup__columns(most) * SVG_CHARACTER_WIDTH;
	svg__text(out, x + 5, y, "note", most);
	for (size_t level = ARRAY_SIZE(shades); level-- > 0;) {
		x -= KEY_CELL;
		write_rect(out, (struct extent){ x, x + KEY_CELL }, y - 10, y + 1, "fill",
			   shades[level]);
	}
	svg__text(out, x - 5, y, "note end", quantity__rounded(rows->least_rate).text);
}

static void write_panel(FILE *out, const struct plot *plot, bool with_titles)
{
	const struct extent whole = { PLOT_LEFT, PLOT_LEFT + PLOT_WIDTH };
	OWNED_MEM char *summary = heat__describe_hist(&plot->panel->total);

	svg__text(out, PLOT_LEFT, plot->top - 8 - SVG_LINE_HEIGHT, "heading", plot->panel->name);
	svg__text(out, PLOT_LEFT, plot->top - 8, "note", summary);
	write_key(out, plot);

	fputs("<g shape-rendering=\"crispEdges\">", out);
	write_rect(out, whole, plot->top, plot->top + PLOT_HEIGHT, "fill", "url(#gap)");
	VEC_FOR_EACH(&plot->panel->columns, column)
		write_column(out, plot, column, with_titles);
	write_rect(out, whole, plot->top, plot->top + PLOT_HEIGHT, "class", "rule");
	fputs("</g>\n", out);

	if (plot->rows.count)
		write_latency_axis(out, plot);
	time_axis__draw(heat_map__axis(plot->map), PLOT_LEFT, PLOT_WIDTH, plot->top + PLOT_HEIGHT,
			out);
}

static void write_panels(FILE *out, const struct heat_map *map, int heading, bool with_titles)
{
	svg__define_gap(out);
	for (size_t i = 0; i < map->panels.count; i++) {
		struct plot plot = place_plot(map, i, heading);

		write_panel(out, &plot, with_titles);
	}
}

int heat_svg__write(struct heat_map *map, FILE *out)
{
	OWNED_MEM char *hosts = heat_map__describe_hosts(map);
	OWNED_MEM char *span = time_axis__describe_span(map->start_ns, map->end_ns);
	OWNED_MEM char *facts = mem__printf("%s, %s, %s events lost", hosts, span,
					    quantity__count((double)map->lost).text);
	int err = heat_map__finish(map, PLOT_WIDTH / MIN_COLUMN_WIDTH);

	if (err)
		return err;
	svg__begin(out, FILE_HEADING + (int)map->panels.count * PANEL_HEIGHT, map->title);
	svg__text(out, SVG_MARGIN, 28, "title", map->title);
	svg__text(out, SVG_MARGIN, 49, "note", facts);
	write_panels(out, map, FILE_HEADING, true);
	svg__end(out);
	return 0;
}

static void write_column_data(struct json *json, const struct plot *plot,
			      const struct heat_column *column)
{
	OWNED_MEM char *span = time_axis__describe_span(column->start_ns, column->end_ns);
	OWNED_MEM char *summary = heat__describe_hist(&column->hist);
	struct extent extent = column_extent(plot, column);
	uint64_t counts[HEAT_MAX_ROWS];

	heat_rows__count(&plot->rows, column, counts);
	json__begin_object(json, NULL);
	json__double(json, "left", extent.left);
	json__double(json, "right", extent.right);
	json__string(json, "time", span);
	json__string(json, "summary", summary);
	json__begin_array(json, "counts");
	for (unsigned int row = 0; row < plot->rows.count; row++)
		json__u64(json, NULL, counts[row]);
	json__end_array(json);
	json__end_object(json);
}

static void write_panel_data(struct json *json, const struct plot *plot)
{
	json__begin_object(json, NULL);
	json__string(json, "name", plot->panel->name);
	json__begin_array(json, "rows");
	for (unsigned int row = 0; row < plot->rows.count; row++) {
		json__begin_object(json, NULL);
		json__double(json, "top", row_bottom(plot, row + 1));
		json__double(json, "bottom", row_bottom(plot, row));
		json__double(json, "lowNs", heat_rows__least_ns(&plot->rows, row));
		json__double(json, "highNs", heat_rows__edge_ns(&plot->rows, row + 1));
		json__end_object(json);
	}
	json__end_array(json);
	json__begin_array(json, "columns");
	VEC_FOR_EACH(&plot->panel->columns, column)
		write_column_data(json, plot, column);
	json__end_array(json);
	json__end_object(json);
}

static void write_data(struct json *json, const struct heat_map *map)
{
	OWNED_MEM char *hosts = heat_map__describe_hosts(map);
	OWNED_MEM char *span = time_axis__describe_span(map->start_ns, map->end_ns);

	json__string(json, "title", map->title);
	json__begin_array(json, "facts");
	page__pair(json, "from", hosts);
	page__pair(json, "time", span);
	page__pair(json, "events lost", quantity__count((double)map->lost).text);
	json__end_array(json);
	json__begin_array(json, "panels");
	for (size_t i = 0; i < map->panels.count; i++) {
		struct plot plot = place_plot(map, i, 0);

		write_panel_data(json, &plot);
	}
	json__end_array(json);
}

int heat_html__write(struct heat_map *map, FILE *out)
{
	int err = heat_map__finish(map, PLOT_WIDTH / MIN_COLUMN_WIDTH);
	int height = (int)map->panels.count * PANEL_HEIGHT;
	struct json json;

	if (err)
		return err;
	page__begin(out, PAGE_HEAT_MAP, map->title);
	fprintf(out, "<div id=\"map\" tabindex=\"0\"><svg viewBox=\"0 0 %d %d\">\n", SVG_WIDTH,
		height);
	write_panels(out, map, 0, false);
	fprintf(out,
		"<path id=\"cursor\" class=\"cursor\" d=\"M0 %d V%d\" transform=\"translate(-9)\"/>"
		"<rect id=\"ring\"/></svg></div>\n",
		PANEL_HEADING, height);
	json = page__begin_data(out);
	write_data(&json, map);
	page__end(&json, PAGE_HEAT_MAP);
	return 0;
}
