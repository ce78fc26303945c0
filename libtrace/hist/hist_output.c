#include "libtrace/hist/hist_output.h"

#include "libtrace/hist/heat_output.h"
#include "libtrace/hist/hist_json.h"
#include "libtrace/hist/hist_prom.h"
#include "libtrace/hist/hist_text.h"
#include "libtrace/io/textfile.h"
#include "libtrace/io/timestamp.h"

static int write_text(struct output *output, const void *data)
{
	const struct hist_report *report = data;
	const struct snapshot *snapshots = report->snapshots;
	bool *has_written = output__state(output);
	FILE *out = output__stream(output);
	struct hist total = {};

	if (report->style->origin) {
		fputs(*has_written ? "\n" : "", out);
		hist_text__write_origin(snapshots, out);
	}
	*has_written = true;
	timestamp__begin_report(snapshots->end_ns, report->style->timestamp, out);
	for (size_t i = 0; i < report->count; i++) {
		hist_text__write(&snapshots[i], out);
		if (report->style->percentiles)
			hist_text__write_percentiles(&snapshots[i].hist, snapshots->unit, out);
		blame__write_text(&snapshots[i].blame, snapshots[i].hist.sum_ns, out);
		total.count += snapshots[i].hist.count;
		total.sum_ns += snapshots[i].hist.sum_ns;
	}
	if (report->style->summary)
		hist_text__write_summary(&total, snapshots->unit, out);
	return 0;
}

static int write_json(struct output *output, const void *data)
{
	const struct hist_report *report = data;

	for (size_t i = 0; i < report->count; i++)
		hist_json__write(&report->snapshots[i], output__stream(output));
	return 0;
}

static int write_metrics(struct output *output, const void *data)
{
	const struct hist_report *report = data;
	struct prom *pending = output__state(output);

	pending->max_series = PROM_MAX_RUN_SERIES;
	hist_prom__add(pending, report->snapshots, report->count, report->style->is_grouped);
	return textfile__write(output, pending, report->is_last);
}

static void drop_metrics(void *state)
{
	prom__done(state);
}

/* Returns whether the map is complete. */
static bool add_to_map(struct output *output, const struct hist_report *report)
{
	struct heat_map **map = output__state(output);

	*map = *map ?: heat_map__new(report->style->panels);
	for (size_t i = 0; i < report->count; i++)
		heat_map__add(*map, &report->snapshots[i]);
	if (!report->style->panels)
		heat_map__thin(*map);
	return report->is_last || output__is_series(output);
}

static int write_svg(struct output *output, const void *report)
{
	struct heat_map **map = output__state(output);

	return add_to_map(output, report) ? heat_output__write_svg(output, map) : 0;
}

static int write_html(struct output *output, const void *report)
{
	struct heat_map **map = output__state(output);

	return add_to_map(output, report) ? heat_output__write_html(output, map) : 0;
}

static void drop_map(void *state)
{
	heat_map__free(*(struct heat_map **)state);
}

const struct writer hist_writers[] = {
	{ FORMAT_TEXT, write_text, .state_size = sizeof(bool) },
	{ FORMAT_JSON, .write = write_json },
	{ FORMAT_PROMETHEUS, write_metrics, textfile__check, sizeof(struct prom), drop_metrics },
	{ FORMAT_SVG, write_svg, .state_size = sizeof(struct heat_map *), .done = drop_map },
	{ FORMAT_HTML, write_html, .state_size = sizeof(struct heat_map *), .done = drop_map },
	{},
};
