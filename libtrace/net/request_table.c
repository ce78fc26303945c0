#include "libtrace/net/request_table.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/timestamp.h"

enum {
	SERVICE,
	PORT,
	NETNS,
	COMM,
	PROTOCOL,
	OP,
	PATH,
	/* The figures, which are aligned right. */
	COUNT,
	RATE,
	ERRORS,
	P50,
	P90,
	P99,
	MAXIMUM,
	QUEUED,
	PENDING,
	OLDEST,
	COLUMNS,
};

/* NULL is shown as "-". A column of names that has none is left out. */
struct row {
	const char *cells[COLUMNS];
};

static const struct row headings = { { "SERVICE", "PORT", "NETNS", "COMM", "PROTOCOL", "OP", "PATH",
				       "COUNT", "RATE/s", "ERRORS", "P50ms", "P90ms", "P99ms",
				       "MAXms", "QUEUED", "PENDING", "OLDESTms" } };

/* Takes the text. */
static const char *keep(struct pool *pool, char *text)
{
	OWNED_MEM char *owned = text;

	text__make_printable(owned);
	return pool__string(pool, owned);
}

static const char *name(struct pool *pool, const struct snapshot *snapshot, const char *key)
{
	const struct label *label = labels__find(&snapshot->group, key);

	return label ? keep(pool, mem__strdup(label->value)) : NULL;
}

static const char *rounded(struct pool *pool, double value)
{
	int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;

	return keep(pool, mem__printf("%.*f", decimals, value));
}

static const char *milliseconds(struct pool *pool, uint64_t ns)
{
	return rounded(pool, (double)ns / NSEC_PER_MSEC);
}

/* What may only be idle has a question mark. */
static void add_pending(const char **cells, struct pool *pool,
			const struct request_figures *figures)
{
	uint64_t sure = figures->pending, maybe = figures->maybe_pending;

	if (sure && maybe)
		cells[PENDING] = keep(pool, mem__printf("%" PRIu64 "+%" PRIu64 "?", sure, maybe));
	else
		cells[PENDING] =
			keep(pool, mem__printf("%" PRIu64 "%s", sure + maybe, maybe ? "?" : ""));
	if (sure)
		cells[OLDEST] = milliseconds(pool, figures->oldest_pending_ns);
	else if (maybe)
		cells[OLDEST] = keep(
			pool,
			mem__printf("%s?", milliseconds(pool, figures->oldest_maybe_pending_ns)));
}

static void add_figures(struct row *row, struct pool *pool, const struct snapshot *snapshot)
{
	const struct request_figures *figures = &snapshot->requests;
	const struct hist *hist = &snapshot->hist;
	double seconds = (double)MAX(snapshot__observed_ns(snapshot), 1) / NSEC_PER_SEC;
	const char **cells = row->cells;

	cells[COUNT] = keep(pool, mem__printf("%" PRIu64, hist->count));
	cells[RATE] = hist->count ? rounded(pool, (double)hist->count / seconds) : "0";
	cells[ERRORS] =
		figures->hides_errors && !figures->errors
			? "unknown"
			: keep(pool, mem__printf("%s%" PRIu64, figures->hides_errors ? ">=" : "",
						 figures->errors));
	add_pending(cells, pool, figures);
	if (!hist->count)
		return;
	cells[P50] = milliseconds(pool, hist__percentile_ns(hist, 500));
	cells[P90] = milliseconds(pool, hist__percentile_ns(hist, 900));
	cells[P99] = milliseconds(pool, hist__percentile_ns(hist, 990));
	cells[MAXIMUM] = milliseconds(pool, hist->max_ns);
	/* A request's two parts can fall on either side of an interval's end. */
	cells[QUEUED] =
		keep(pool,
		     mem__printf("%.0f%%", 100 * (double)MIN(figures->queued_sum_ns, hist->sum_ns) /
						   (double)MAX(hist->sum_ns, 1)));
}

static struct row make_row(struct pool *pool, const struct snapshot *snapshot)
{
	struct row row = { {
		[SERVICE] = name(pool, snapshot, "service"),
		[PORT] = name(pool, snapshot, "peer") ?: name(pool, snapshot, "port") ?: name(pool, snapshot, "socket"),
		[NETNS] = name(pool, snapshot, "netns"),
		[COMM] = snapshot->comm ? keep(pool, mem__strdup(snapshot->comm)) : NULL,
		[PROTOCOL] = name(pool, snapshot, "protocol"),
		[OP] = name(pool, snapshot, "op"),
		[PATH] = name(pool, snapshot, "path"),
	} };

	if (!snapshot->requests.untimed)
		add_figures(&row, pool, snapshot);
	return row;
}

static void print_row(const struct row *row, const int *widths, FILE *out)
{
	for (int i = 0, printed = 0; i < COLUMNS; i++) {
		if (widths[i])
			fprintf(out, "%s%*s", printed++ ? " " : "",
				i < COUNT ? -widths[i] : widths[i], row->cells[i] ?: "-");
	}
	putc('\n', out);
}

int request_table__write(struct output *output, const void *data)
{
	const struct hist_report *report = data;
	FILE *out = output__stream(output);
	OWNED_VEC VEC(struct row) rows = {};
	struct row heading = headings;
	struct pool pool = {};
	int widths[COLUMNS] = {};
	uint64_t untimed = 0, maybe_pending = 0;

	if (report->snapshots->variant)
		heading.cells[PORT] = "PEER";
	for (size_t i = 0; i < report->count; i++) {
		if (report->snapshots[i].group.count)
			VEC_PUSH(&rows, make_row(&pool, &report->snapshots[i]));
		untimed += report->snapshots[i].requests.untimed;
		maybe_pending += report->snapshots[i].requests.maybe_pending;
	}
	VEC_FOR_EACH(&rows, row) {
		for (int i = 0; i < COLUMNS; i++) {
			/* Figures get room to grow, so that reports line up. */
			size_t least = MAX(strlen(heading.cells[i]), i < COUNT ? 0U : 6U);

			if (row->cells[i] || i >= COUNT)
				widths[i] = MAX(widths[i],
						(int)MAX(strlen(row->cells[i] ?: ""), least));
		}
	}
	timestamp__begin_report(report->snapshots->end_ns, report->style->timestamp, out);
	if (rows.count)
		print_row(&heading, widths, out);
	else
		fputs("No requests.\n", out);
	VEC_FOR_EACH(&rows, row)
		print_row(row, widths, out);
	if (maybe_pending)
		fputs("?: the client spoke last, before the trace. It waits, or said what needs no reply.\n",
		      out);
	if (untimed)
		fprintf(out,
			"Connections with no figure, since no turns can be told in them: %" PRIu64
			"\n",
			untimed);
	pool__done(&pool);
	return 0;
}
