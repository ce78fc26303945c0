#include "libtrace/hist/hist_output.h"

#include "libtrace/base/mem.h"
#include "libtrace/hist/hist_json.h"
#include "libtrace/hist/hist_text.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/hist/textfile.h"

/* Which label sets overflow depends on those that the file has, so a run keeps more. */
#define MAX_RUN_SERIES 16384

struct hist_output {
	struct output *output;
	struct hist_style style;
	struct prom metrics;
	struct heat_map *heat_map;
};

int hist_output__open(struct output *output, const struct hist_style *style,
		      struct hist_output **ret_writer)
{
	int err = textfile__check(output);

	if (err)
		return err;
	*ret_writer = MEM_NEW(struct hist_output);
	**ret_writer = (struct hist_output){ .output = output,
					     .style = *style,
					     .metrics.max_series = MAX_RUN_SERIES,
					     .heat_map = heat_map__new(style->panels) };
	return 0;
}

void hist_output__free(struct hist_output *writer)
{
	if (!writer)
		return;
	prom__done(&writer->metrics);
	heat_map__free(writer->heat_map);
	free(writer);
}

static void write_text(const struct hist_style *style, const struct snapshot *snapshots,
		       size_t count, FILE *out)
{
	struct hist total = {};

	timestamp__begin_report(snapshots->end_ns, style->timestamp, out);
	for (size_t i = 0; i < count; i++) {
		hist_text__write(&snapshots[i], out);
		if (style->percentiles)
			hist_text__write_percentiles(&snapshots[i].hist, snapshots->unit, out);
		total.count += snapshots[i].hist.count;
		total.sum_ns += snapshots[i].hist.sum_ns;
	}
	if (style->summary)
		hist_text__write_summary(&total, snapshots->unit, out);
}

int hist_output__write(struct hist_output *writer, const struct snapshot *snapshots, size_t count,
		       bool is_last)
{
	FILE *out = output__stream(writer->output);

	switch (output__format(writer->output)) {
	case FORMAT_JSON:
		for (size_t i = 0; i < count; i++)
			hist_json__write(&snapshots[i], out);
		return 0;
	case FORMAT_PROMETHEUS:
		prom__add_snapshots(&writer->metrics, snapshots, count, writer->style.is_grouped);
		return textfile__write(writer->output, &writer->metrics, is_last);
	case FORMAT_SVG:
	case FORMAT_HTML:
		for (size_t i = 0; i < count; i++)
			heat_map__add(writer->heat_map, &snapshots[i]);
		return is_last ? heat_output__write(writer->heat_map, writer->output) : 0;
	default:
		write_text(&writer->style, snapshots, count, out);
		return 0;
	}
}
