#include "libtrace/use/history_table.h"

#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/io/markup.h"
#include "libtrace/io/timestamp.h"

#define DAY_NS (86400 * NSEC_PER_SEC)
#define VALUE_WIDTH 10
#define CELL_WIDTH 8
#define MAX_FIGURE_WIDTH 48

struct period_key {
	uint64_t start_ns;
	const char *host;
};

struct period {
	struct period_key key;
	const struct reading *worst[HEADLINES];
	/* The first series that stood out and has no column, and how many did. */
	const struct series *other, *last_other;
	size_t others;
};

const char *reading__mark(const struct reading *reading)
{
	return reading->is_flagged ? "!" : reading->is_unusual ? "*" : " ";
}

/* printf() would pad by bytes. A negative width aligns left. */
static void print_cell(const char *text, int width, FILE *out)
{
	int padding = MAX(abs(width) - (int)markup__columns(text), 0);

	fprintf(out, "%*s%s%*s", width > 0 ? padding : 0, "", text, width > 0 ? 0 : padding, "");
}

static char *figure_of(const struct history *history, const struct series *series)
{
	bool has_host = history->hosts.count > 1;

	return mem__printf("%s%s%s: %s", has_host ? series->host : "", has_host ? " " : "",
			   series->subject, series->name);
}

static void print_episode(const struct history *history, const struct episode *episode,
			  int figure_width, FILE *out)
{
	const struct series *series = episode->series;
	OWNED_MEM char *figure = figure_of(history, series);
	const char *who = episode->peak->who;
	char start[TIMESTAMP_SIZE], end[TIMESTAMP_SIZE];

	timestamp__local(episode->start_ns, start);
	/* After a day, the time alone would be ambiguous. */
	if (episode->end_ns - episode->start_ns < DAY_NS)
		timestamp__time_of_day(episode->end_ns, end);
	else
		snprintf(end, sizeof(end), "+%.1f d",
			 (double)(episode->end_ns - episode->start_ns) / DAY_NS);
	fprintf(out, "%s  %-8s %5zu ", start, end, episode->runs);
	print_cell(unit__format(episode->peak->value, series->unit).text, VALUE_WIDTH, out);
	fputs(reading__mark(episode->peak), out);
	print_cell(isnan(series->usual) ? "-" : unit__format(series->usual, series->unit).text,
		   VALUE_WIDTH, out);
	fputs("  ", out);
	print_cell(figure, who ? -figure_width : 0, out);
	fprintf(out, "%s%s\n", who ? "  " : "", who ?: "");
}

void history_table__episodes(const struct history *history, FILE *out)
{
	int figure_width = 0;

	if (!history->episodes.count) {
		fputs("Nothing was flagged or unusual in these runs.\n", out);
		return;
	}
	VEC_FOR_EACH(&history->episodes, episode) {
		OWNED_MEM char *figure = figure_of(history, episode->series);

		figure_width =
			MAX(figure_width, (int)MIN(markup__columns(figure), MAX_FIGURE_WIDTH));
	}
	fprintf(out, "%-19s  %-8s %5s %*s %*s  %-*s  TOP\n", "FROM", "TO", "RUNS", VALUE_WIDTH,
		"WORST", VALUE_WIDTH, "USUAL", figure_width, "FIGURE");
	VEC_FOR_EACH(&history->episodes, episode)
		print_episode(history, episode, figure_width, out);
	if (history->lesser_episodes)
		fprintf(out, "(%zu more that were no worse; --top 0 shows them)\n",
			history->lesser_episodes);
}

static int earliest_first(const void *a, const void *b)
{
	const struct period_key *one = a, *other = b;

	if (one->start_ns != other->start_ns)
		return one->start_ns < other->start_ns ? -1 : 1;
	return strcmp(one->host, other->host);
}

/* `columns` gets a series of each column that has a reading. */
static void add_to_periods(struct table *periods, const struct series *series, uint64_t period_ns,
			   const struct series **columns)
{
	VEC_FOR_EACH(&series->readings, reading) {
		struct period_key key = { reading->start_ns / period_ns * period_ns, series->host };
		struct period *period = table__insert(periods, &key, NULL);

		period->key = key;
		if (series->headline && series->headline->heading) {
			ptrdiff_t column = series->headline - headlines;

			columns[column] = series;
			period->worst[column] = reading__worse(period->worst[column], reading);
		} else if (reading__stands_out(reading) && period->last_other != series) {
			period->other = period->other ?: series;
			period->last_other = series;
			period->others++;
		}
	}
}

static void print_period(const struct period *period, const struct series *const *columns,
			 int host_width, FILE *out)
{
	char start[TIMESTAMP_SIZE];

	fprintf(out, "%s ", timestamp__local(period->key.start_ns, start));
	print_cell(host_width ? period->key.host : "", -host_width, out);
	for (size_t i = 0; i < HEADLINES; i++) {
		const struct reading *worst = period->worst[i];

		if (!columns[i])
			continue;
		print_cell(worst ? unit__format(worst->value, columns[i]->unit).text : "-",
			   CELL_WIDTH, out);
		fputs(worst ? reading__mark(worst) : " ", out);
	}
	if (period->other)
		fprintf(out, " %s: %s", period->other->subject, period->other->name);
	if (period->others > 1)
		fprintf(out, ", and %zu more", period->others - 1);
	fputc('\n', out);
}

void history_table__periods(const struct history *history, uint64_t period_ns, FILE *out)
{
	struct table periods = TABLE_OF(struct period_key, struct period);
	const struct series *columns[HEADLINES] = {};
	int host_width = 0;

	TABLE_FOR_EACH(&history->series, i) {
		const struct series *series = table__value(&history->series, i);

		add_to_periods(&periods, series, period_ns, columns);
		if (history->hosts.count > 1)
			host_width = MAX(host_width, (int)markup__columns(series->host) + 4);
	}
	table__sort(&periods, earliest_first);
	fprintf(out, "%-19s %-*s", "TIME", host_width, host_width ? "HOST" : "");
	for (size_t i = 0; i < HEADLINES; i++) {
		if (columns[i])
			fprintf(out, "%*s ", CELL_WIDTH, headlines[i].heading);
	}
	fputs(" ALSO\n", out);
	TABLE_FOR_EACH(&periods, i)
		print_period(table__value(&periods, i), columns, host_width, out);
	table__done(&periods);
}
