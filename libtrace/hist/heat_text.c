#include <math.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"
#include "libtrace/hist/heat_picture.h"
#include "libtrace/hist/heat_scale.h"
#include "libtrace/io/markup.h"

enum {
	LABEL_WIDTH = 10,
	MIN_PLOT_WIDTH = 20,
	MAX_PLOT_WIDTH = 400,
	MAX_ROWS = 16,
	GAP_MARK = '/',
	GAP_COLOR = 242,
};

/* From rare to common, with their places in the 256-colour palette. */
static const char marks[] = ".:o*#@";
static const int mark_colors[] = { 220, 214, 208, 202, 196, 161 };

/* What one character's width of time shows. */
struct slice {
	bool observed;
	char marks[HEAT_MAX_ROWS]; /* a level plus one, or 0 for no events */
};

struct screen {
	FILE *out;
	unsigned int width; /* of the plot */
	bool color;
	int current_color; /* 0 for the default */
};

static void put_colored(struct screen *screen, int color, char mark)
{
	if (screen->color && color != screen->current_color && mark != ' ') {
		fprintf(screen->out, color ? "\033[38;5;%dm" : "\033[%dm", color);
		screen->current_color = color;
	}
	putc(mark, screen->out);
}

/* Where two columns share a character, it shows the busier cell, so that no outlier is hidden. */
static void fill_slices(struct slice *slices, unsigned int width, const struct heat_map *map,
			const struct heat_panel *panel, const struct heat_rows *rows)
{
	VEC_FOR_EACH(&panel->columns, column) {
		long first = MIN(
			lround(width * time_axis__position(heat_map__axis(map), column->start_ns)),
			width - 1);
		long end = MAX(
			lround(width * time_axis__position(heat_map__axis(map), column->end_ns)),
			first + 1);
		uint64_t counts[HEAT_MAX_ROWS];

		heat_rows__count(rows, column, counts);
		for (struct slice *slice = slices + first; slice < slices + end; slice++) {
			slice->observed = true;
			for (unsigned int row = 0; row < rows->count; row++) {
				unsigned int level;

				if (!counts[row])
					continue;
				level = heat_rows__level(rows, column, counts[row], strlen(marks));
				slice->marks[row] = (char)MAX(slice->marks[row], (int)level + 1);
			}
		}
	}
}

static void write_row(struct screen *screen, const struct slice *slices, unsigned int row,
		      const char *label)
{
	fprintf(screen->out, "%*s%s |", MAX(LABEL_WIDTH - 2 - (int)markup__columns(label), 0), "",
		label);
	for (const struct slice *slice = slices; slice < slices + screen->width; slice++) {
		int level = slice->marks[row] - 1;

		if (!slice->observed)
			put_colored(screen, GAP_COLOR, GAP_MARK);
		else if (level < 0)
			put_colored(screen, 0, ' ');
		else
			put_colored(screen, mark_colors[level], marks[level]);
	}
	put_colored(screen, 0, '|');
	putc('\n', screen->out);
}

static void write_panel(struct screen *screen, const struct heat_map *map,
			const struct heat_panel *panel)
{
	OWNED_MEM struct slice *slices = mem__alloc(screen->width, sizeof(*slices));
	OWNED_MEM char *summary = heat__describe_hist(&panel->total);
	struct heat_rows rows = heat_rows__fit(panel, MAX_ROWS);

	fill_slices(slices, screen->width, map, panel, &rows);
	fprintf(screen->out, "\n%s: %s\n", panel->name, summary);
	for (unsigned int row = rows.count; row-- > 0;)
		write_row(screen, slices, row,
			  quantity__duration(heat_rows__least_ns(&rows, row)).text);
	if (!rows.count)
		write_row(screen, slices, 0, "");
	time_axis__print(heat_map__axis(map), LABEL_WIDTH, screen->width, screen->out);

	fprintf(screen->out, "%*s", LABEL_WIDTH, "");
	if (rows.count)
		fprintf(screen->out, "%s %s %s per s, ", quantity__rounded(rows.least_rate).text,
			marks, quantity__rounded(rows.most_rate).text);
	fprintf(screen->out, "%c no data\n", GAP_MARK);
}

int heat_text__write(struct heat_map *map, struct heat_terminal terminal, FILE *out)
{
	unsigned int room =
		MAX(terminal.columns, LABEL_WIDTH + MIN_PLOT_WIDTH + 1) - LABEL_WIDTH - 1;
	struct screen screen = { out, MIN(room, MAX_PLOT_WIDTH), terminal.color, 0 };
	OWNED_MEM char *hosts = heat_map__describe_hosts(map);
	OWNED_MEM char *span = time_axis__describe_span(map->start_ns, map->end_ns);
	OWNED_MEM char *title = mem__strdup(map->title);
	int err = heat_map__finish(map, screen.width);

	if (err)
		return err;
	text__make_printable(title);
	fprintf(out, "%s\n%s, %s, %s events lost\n", title, hosts, span,
		quantity__count((double)map->lost).text);
	VEC_FOR_EACH(&map->panels, panel)
		write_panel(&screen, map, panel);
	return 0;
}
