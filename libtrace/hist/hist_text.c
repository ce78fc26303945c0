#include "libtrace/hist/hist_text.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/timestamp.h"

#define NARROW_ROWS 32
#define STARS "****************************************"

struct layout {
	int indent, unit_width, bound_width, bar_width;
};

void hist_text__write_origin(const struct snapshot *snapshot, FILE *out)
{
	char start[TIMESTAMP_SIZE], end[TIMESTAMP_SIZE];
	OWNED_MEM char *host = mem__strdup(snapshot->host);
	OWNED_MEM char *fixed = labels__describe(&snapshot->fixed);

	text__make_printable(host);
	fputs(snapshot->tool, out);
	if (snapshot->variant)
		fprintf(out, " (%s)", snapshot->variant);
	if (*fixed)
		fprintf(out, " [%s]", fixed);
	fprintf(out, " on %s, %s to %s, %.1f s observed\n",
		strcmp(host, SEVERAL_HOSTS) == 0 ? "several hosts" : host,
		timestamp__local(snapshot->start_ns, start),
		timestamp__local(snapshot->end_ns, end),
		(double)snapshot__observed_ns(snapshot) / NSEC_PER_SEC);
}

void hist_text__write_rows(const struct hist *hist, enum hist_unit unit, FILE *out)
{
	static const struct layout narrow = { 5, 19, 10, 40 }, wide = { 15, 29, 20, 20 };
	struct log2_rows rows = hist__log2_rows(hist, unit);
	const struct layout *layout = rows.count > NARROW_ROWS ? &wide : &narrow;
	uint64_t largest = 0;

	for (unsigned int row = 0; row < rows.count; row++)
		largest = MAX(largest, rows.counts[row]);
	if (!largest)
		return;

	fprintf(out, "%*s%-*s : count     distribution\n", layout->indent, "", layout->unit_width,
		hist_unit_names[unit]);
	for (unsigned int row = 0; row < rows.count; row++) {
		int stars =
			(int)((unsigned __int128)rows.counts[row] * layout->bar_width / largest);

		fprintf(out, "%*" PRIu64 " -> %-*" PRIu64 " : %-8" PRIu64 " |%-*.*s|\n",
			layout->bound_width, log2_row__low(row), layout->bound_width,
			log2_row__high(row), rows.counts[row], layout->bar_width, stars, STARS);
	}
}

void hist_text__write(const struct snapshot *snapshot, FILE *out)
{
	OWNED_MEM char *title =
		snapshot->title ? mem__strdup(snapshot->title) : labels__describe(&snapshot->group);

	text__make_printable(title);
	if (*title && (snapshot->hist.count || snapshot->requests.exist))
		fprintf(out, "\n%s\n", title);
	hist_text__write_rows(&snapshot->hist, snapshot->unit, out);
	request_figures__write_text(&snapshot->requests, snapshot->hist.sum_ns, out);
}

void hist_text__write_summary(const struct hist *hist, enum hist_unit unit, FILE *out)
{
	uint64_t total = hist->sum_ns / hist_unit__ns(unit);
	const char *name = hist_unit_names[unit];

	if (hist->count)
		fprintf(out,
			"\navg = %" PRIu64 " %s, total: %" PRIu64 " %s, count: %" PRIu64 "\n\n",
			total / hist->count, name, total, name, hist->count);
}

/* With three significant digits or more, and no exponent. */
static void write_value(const char *name, uint64_t ns, enum hist_unit unit, FILE *out)
{
	uint64_t unit_ns = hist_unit__ns(unit);
	int decimals = 0;

	for (uint64_t place_ns = unit_ns; place_ns > 1 && ns && ns < 100 * place_ns; place_ns /= 10)
		decimals++;
	fprintf(out, "%s = %.*f", name, decimals, (double)ns / (double)unit_ns);
}

void hist_text__write_percentiles(const struct hist *hist, enum hist_unit unit, FILE *out)
{
	if (!hist->count)
		return;
	write_value("p50", hist__percentile_ns(hist, 500), unit, out);
	write_value(", p90", hist__percentile_ns(hist, 900), unit, out);
	write_value(", p99", hist__percentile_ns(hist, 990), unit, out);
	write_value(", p99.9", hist__percentile_ns(hist, 999), unit, out);
	write_value(", max", hist->max_ns, unit, out);
	fprintf(out, " %s\n", hist_unit_names[unit]);
}
