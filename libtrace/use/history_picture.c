#include "libtrace/use/history_picture.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/markup.h"
#include "libtrace/io/terminal.h"
#include "libtrace/use/history_table.h"

/* A figure that never stood out or reached this share of its scale is not drawn. */
#define QUIET_SHARE 0.02
#define MARKS_KEY "! flagged by usecheck, * four times the usual"

/* In characters. */
enum {
	FILE_COLUMNS = 100,
	NAME_WIDTH = 20,
	PEAK_WIDTH = 12,
	MIN_STRIP_WIDTH = 20,
	MAX_STRIP_WIDTH = 400,
};

/* In pixels. */
enum {
	PLOT_LEFT = 170,
	SLICE_WIDTH = 3,
	SLICES = 310,
	PLOT_WIDTH = SLICES * SLICE_WIDTH,
	STRIP_HEIGHT = 28,
	STRIP_SPACING = STRIP_HEIGHT + 4,
	SUBJECT_HEIGHT = 24,
	FILE_HEADING = 58,
	AXIS_HEIGHT = 24,
	STRIPS_PER_AXIS = 12,
};

#define PLAIN_FILL "#6f93bd"
#define UNUSUAL_FILL "#f5a93f"
#define FLAGGED_FILL "#c02a45"

/* What one character, or a few pixels, of a strip shows. */
struct slice {
	bool is_observed;
	const struct reading *worst; /* may be NULL even so */
};

static void mark_slices(struct slice *slices, unsigned int count, struct time_axis axis,
			struct time_axis window, const struct reading *reading)
{
	long first = MIN((long)(count * time_axis__position(axis, window.start_ns)), count - 1);
	long end = MAX(lround(count * time_axis__position(axis, window.end_ns)), first + 1);

	for (struct slice *slice = slices + first; slice < slices + end; slice++) {
		slice->is_observed = true;
		slice->worst = reading__worse(slice->worst, reading);
	}
}

/* Where runs share a slice it shows the worst, so that no stall is averaged away. */
static struct slice *slice_series(const struct history *history, const struct series *series,
				  unsigned int count)
{
	struct slice *slices = mem__alloc(count, sizeof(*slices));

	VEC_FOR_EACH(&series->readings, reading)
		mark_slices(slices, count, history->axis,
			    (struct time_axis){ reading->start_ns, reading->end_ns }, reading);
	if (!series->headline) {
		VEC_FOR_EACH(&history__checks(history, series)->windows, window)
			mark_slices(slices, count, history->axis, *window, NULL);
	}
	return slices;
}

/* From 0 to 1. The scale has a floor, so that an idle host's jitter stays small. */
static double height_of(const struct series *series, const struct reading *reading)
{
	double top = fmax(series->peak->value, series->headline ? series->headline->scale : 0);

	return reading && top > 0 ? fmin(reading->value / top, 1) : 0;
}

static bool is_drawn(const struct series *series)
{
	return series->peak && (reading__stands_out(series->peak) ||
				height_of(series, series->peak) >= QUIET_SHARE);
}

/* The heading that it needs after the one drawn before, or NULL. The caller frees it. */
static char *heading_of(const struct history *history, const struct series *series,
			const struct series *before)
{
	bool has_host = history->hosts.count > 1;

	if (before && before->host == series->host && before->subject == series->subject)
		return NULL;
	return mem__printf("%s%s%s", has_host ? series->host : "", has_host ? " " : "",
			   series->subject);
}

static char *describe_runs(const struct history *history)
{
	OWNED_MEM char *span =
		time_axis__describe_span(history->axis.start_ns, history->axis.end_ns);
	OWNED_MEM char *hosts = mem__printf("%zu hosts", history->hosts.count);
	const char *const *first = table__key(&history->hosts, 0);

	return mem__printf("%s, %s, %s run%s", history->hosts.count > 1 ? hosts : *first, span,
			   quantity__count((double)history->runs).text,
			   history->runs == 1 ? "" : "s");
}

static void print_slice(const struct series *series, const struct slice *slice, bool color,
			FILE *out)
{
	static const char *const bars[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	bool stands_out = slice->worst && reading__stands_out(slice->worst);
	double height = height_of(series, slice->worst);
	const size_t tallest = ARRAY_SIZE(bars) - 1;
	long level = MAX(lround(height * tallest), stands_out || height >= QUIET_SHARE);

	if (color && (stands_out || !slice->is_observed))
		fprintf(out, "\033[38;5;%dm%s\033[0m",
			!stands_out		   ? 242
			: slice->worst->is_flagged ? 196
						   : 214,
			stands_out ? bars[level] : "/");
	else
		fputs(slice->is_observed ? bars[level] : "/", out);
}

static void print_strips(const struct history *history, unsigned int width, bool color, FILE *out)
{
	const struct series *before = NULL;

	TABLE_FOR_EACH(&history->series, i) {
		const struct series *series = table__value(&history->series, i);

		if (!is_drawn(series))
			continue;

		OWNED_MEM char *heading = heading_of(history, series, before);
		OWNED_MEM struct slice *slices = slice_series(history, series, width);
		const char *mark = reading__mark(series->peak);

		if (heading)
			fprintf(out, "%s\n", heading);
		/* A longer name gets a line of its own. */
		if (strlen(series->name) > NAME_WIDTH - 3)
			fprintf(out, "  %s\n%*s|", series->name, NAME_WIDTH - 1, "");
		else
			fprintf(out, "  %-*s|", NAME_WIDTH - 3, series->name);
		for (unsigned int at = 0; at < width; at++)
			print_slice(series, &slices[at], color, out);
		fprintf(out, "| %s%s\n", unit__format(series->peak->value, series->unit).text,
			*mark == ' ' ? "" : mark);
		before = series;
	}
	time_axis__print(history->axis, NAME_WIDTH, width, out);
	fputs("The worst is at the right. / no data, " MARKS_KEY "\n", out);
}

void history_picture__text(const struct history_report *report, unsigned int columns, bool color,
			   FILE *out)
{
	const unsigned int margins = NAME_WIDTH + 2 + PEAK_WIDTH;
	unsigned int width =
		MIN(MAX(columns, margins + MIN_STRIP_WIDTH) - margins, MAX_STRIP_WIDTH);
	OWNED_MEM char *facts = describe_runs(report->history);
	OWNED_MEM char *title = mem__strdup(report->title);

	text__make_printable(title);
	fprintf(out, "%s\n%s\n\n", title, facts);
	if (report->period_ns) {
		history_table__periods(report->history, report->period_ns, out);
		fputs("Each is the period's worst. - no data, " MARKS_KEY "\n", out);
	} else {
		print_strips(report->history, width, color, out);
	}
	fputc('\n', out);
	history_table__episodes(report->history, out);
}

static void draw_box(FILE *out, int x, int y, int width, int height, const char *fill)
{
	fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>", x, y,
		width, height, fill);
}

static void draw_bar(FILE *out, const struct series *series, const struct reading *reading, int x,
		     int top, int width)
{
	bool stands_out = reading__stands_out(reading);
	int height =
		MAX((int)lround(height_of(series, reading) * STRIP_HEIGHT), stands_out ? 3 : 0);
	OWNED_MEM char *span = time_axis__describe_span(reading->start_ns, reading->end_ns);
	OWNED_MEM char *hint = mem__printf("%s: %s %s%s%s", span, series->name,
					   unit__format(reading->value, series->unit).text,
					   reading->who ? ", top: " : "", reading->who ?: "");

	fputs("<g><title>", out);
	markup__text(out, hint);
	fputs("</title>", out);
	draw_box(out, x, top, width, STRIP_HEIGHT, "#fff");
	if (height)
		draw_box(out, x, top + STRIP_HEIGHT - height, width, height,
			 reading->is_flagged ? FLAGGED_FILL
			 : stands_out	     ? UNUSUAL_FILL
					     : PLAIN_FILL);
	fputs("</g>\n", out);
}

static void draw_strip(FILE *out, const struct history *history, const struct series *series,
		       int top)
{
	OWNED_MEM struct slice *slices = slice_series(history, series, SLICES);
	int baseline = top + STRIP_HEIGHT / 2 + 4;

	svg__text(out, PLOT_LEFT - 7, baseline, "end", series->name);
	svg__text(out, PLOT_LEFT + PLOT_WIDTH + 7, baseline, "note",
		  unit__format(series->peak->value, series->unit).text);
	fputs("<g shape-rendering=\"crispEdges\">", out);
	for (int first = 0, end = 0; first < SLICES; first = end) {
		const struct slice *slice = &slices[first];
		int x = PLOT_LEFT + first * SLICE_WIDTH;

		while (end < SLICES && slices[end].worst == slice->worst &&
		       slices[end].is_observed == slice->is_observed)
			end++;
		if (slice->worst)
			draw_bar(out, series, slice->worst, x, top, (end - first) * SLICE_WIDTH);
		else if (!slice->is_observed)
			draw_box(out, x, top, (end - first) * SLICE_WIDTH, STRIP_HEIGHT,
				 "url(#gap)");
	}
	fprintf(out, "<path d=\"M%d %d h%d v%d h-%d z\" class=\"rule\"/></g>\n", PLOT_LEFT, top,
		PLOT_WIDTH, STRIP_HEIGHT, PLOT_WIDTH);
}

static int draw_axis(FILE *out, const struct history *history, int y)
{
	time_axis__draw(history->axis, PLOT_LEFT, PLOT_WIDTH, y - STRIP_SPACING + STRIP_HEIGHT,
			out);
	return y + AXIS_HEIGHT;
}

/* These two return the y below what they drew. */
static int draw_strips(FILE *out, const struct history *history, int y)
{
	const struct series *before = NULL;
	size_t since_axis = 0;

	TABLE_FOR_EACH(&history->series, i) {
		const struct series *series = table__value(&history->series, i);

		if (!is_drawn(series))
			continue;

		OWNED_MEM char *heading = heading_of(history, series, before);

		if (heading && since_axis >= STRIPS_PER_AXIS) {
			y = draw_axis(out, history, y);
			since_axis = 0;
		}
		if (heading) {
			svg__text(out, SVG_MARGIN, y + SVG_LINE_HEIGHT, "heading", heading);
			y += SUBJECT_HEIGHT;
		}
		draw_strip(out, history, series, y);
		y += STRIP_SPACING;
		since_axis++;
		before = series;
	}
	return draw_axis(out, history, y);
}

static int draw_table(FILE *out, char *table, int y)
{
	fputs("<style>.mono{white-space:pre}</style>\n", out);
	for (char *rest = table, *line; (line = strsep(&rest, "\n")) && *line;) {
		y += SVG_LINE_HEIGHT;
		svg__text(out, SVG_MARGIN, y, "mono", line);
	}
	return y;
}

int history_picture__svg(const struct history_report *report, FILE *out)
{
	OWNED_MEM char *facts = describe_runs(report->history);
	OWNED_MEM char *table = NULL;
	OWNED_MEM char *body = NULL;
	size_t table_size, body_size;
	OWNED_FILE FILE *text = open_memstream(&table, &table_size);
	/* The file begins with its height, which is known only once it is drawn. */
	OWNED_FILE FILE *drawing = open_memstream(&body, &body_size);

	if (!text || !drawing)
		return -ENOMEM;
	history_table__episodes(report->history, text);
	if (fflush(text))
		return -ENOMEM;

	int bottom =
		draw_table(drawing, table, draw_strips(drawing, report->history, FILE_HEADING));

	if (fflush(drawing))
		return -ENOMEM;
	svg__begin(out, bottom + SVG_MARGIN, report->title);
	svg__define_gap(out);
	svg__text(out, SVG_MARGIN, 28, "title", report->title);
	svg__text(out, SVG_MARGIN, 49, "note", facts);
	svg__swatch(out, 700, 49, FLAGGED_FILL, "flagged by usecheck (!)");
	svg__swatch(out, 870, 49, UNUSUAL_FILL, "four times the usual (*)");
	svg__swatch(out, 1035, 49, "url(#gap)", "no data");
	svg__text(out, PLOT_LEFT + PLOT_WIDTH + 7, FILE_HEADING + SVG_LINE_HEIGHT, "note", "worst");
	fputs(body, out);
	svg__end(out);
	return 0;
}

static int write_text(struct output *output, const void *report)
{
	bool is_terminal = output__is_stdout(output) && isatty(STDOUT_FILENO);

	history_picture__text(report, is_terminal ? terminal__size().columns : FILE_COLUMNS,
			      is_terminal && terminal__wants_color(), output__stream(output));
	return 0;
}

static int write_svg(struct output *output, const void *report)
{
	int err = history_picture__svg(report, output__stream(output));

	return err ? output__explain(output, err) : 0;
}

const struct writer history_writers[] = {
	{ FORMAT_TEXT, .write = write_text },
	{ FORMAT_SVG, .write = write_svg },
	{},
};
