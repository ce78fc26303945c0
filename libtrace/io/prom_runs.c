#include "libtrace/io/prom_runs.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

static struct prom_metric *find_metric(const struct prom *prom, const char *stem,
				       const char *ending)
{
	OWNED_MEM char *name = mem__printf("%s%s", stem, ending);

	VEC_FOR_EACH(&prom->metrics, metric) {
		if (strcmp(metric->name, name) == 0)
			return metric;
	}
	return NULL;
}

/* What the run's names begin with. NULL if it has gauges, which replace the last run's. */
static char *find_stem(const struct prom *run)
{
	const char *observed = NULL;

	VEC_FOR_EACH(&run->metrics, metric) {
		if (metric->type == PROM_GAUGE && !PROM_IS_BESIDE_TOTALS(metric->name))
			return NULL;
		if (text__ends_with(metric->name, PROM_OBSERVED_ENDING))
			observed = metric->name;
	}
	return observed
		       ? mem__printf("%.*s", (int)(strlen(observed) - strlen(PROM_OBSERVED_ENDING)),
				     observed)
		       : NULL;
}

static void add_labels(struct prom_series *series, const char *labels)
{
	OWNED_MEM char *before = series->labels;

	series->labels = mem__printf("%s%s%s", before, *before ? "," : "", labels);
}

static struct prom_series *only_series(const struct prom_metric *metric)
{
	return metric && metric->series.count == 1 ? metric->series.items : NULL;
}

/* Release 0.1 gave the time no function's label. With one function, it is known whose it was. */
static void claim_unlabelled_time(struct prom *totals, const struct prom *run, const char *stem)
{
	static const char *const endings[] = { PROM_OBSERVED_ENDING, PROM_LOST_ENDING };
	const struct prom_series *now = only_series(find_metric(run, stem, PROM_OBSERVED_ENDING));
	const struct prom_series *before = only_series(find_metric(totals, stem, "_seconds"));

	if (!now || !before || !text__starts_with(now->labels, "function=") ||
	    !text__starts_with(before->labels, "function="))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct prom_series *old = only_series(find_metric(totals, stem, endings[i]));

		if (old && !*old->labels)
			add_labels(old, before->labels);
	}
}

static void keep_filters_apart(struct prom *totals, struct prom *run, const char *stem,
			       const char *filter)
{
	struct labels group = LABELS({ .name = "filter", .value = filter });
	OWNED_MEM char *labels = prom__format_labels(&group);
	OWNED_MEM char *name = mem__printf("%s_filter_info", stem);
	const struct prom_series *first = only_series(find_metric(totals, name, ""));

	if (!first) {
		prom_metric__add(
			prom__metric(run, PROM_GAUGE, name,
				     "What narrowed the runs whose series have no filter label."),
			&group, PROM_COUNT(1));
		claim_unlabelled_time(totals, run, stem);
	} else if (strcmp(first->labels, labels) != 0) {
		/* Prometheus takes an empty label for none. */
		struct labels own =
			LABELS({ .name = "filter", .value = *filter ? filter : "none" });

		VEC_FOR_EACH(&run->metrics, metric) {
			VEC_FOR_EACH(&metric->series, series)
				prom_series__label_run(series, &own);
		}
	}
}

/* Of the name="value" that the text begins with. */
static size_t pair_length(const char *text)
{
	const char *at = strchr(text, '"');

	for (at = at ? at + 1 : ""; *at && *at != '"'; at++)
		at += at[0] == '\\' && at[1];
	return *at ? (size_t)(at + 1 - text) : strlen(text);
}

static const char *next_pair(const char *text)
{
	text += pair_length(text);
	return text + (*text == ',');
}

static bool has_pair(const char *labels, const char *beginning, size_t length)
{
	while (*labels && strncmp(labels, beginning, length) != 0)
		labels = next_pair(labels);
	return *labels;
}

/* To Prometheus their order means nothing, and it refuses a file that has a series twice. */
static bool are_same_labels(const char *a, const char *b)
{
	if (strlen(a) != strlen(b))
		return false;
	while (*a && has_pair(b, a, pair_length(a)))
		a = next_pair(a);
	return !*a;
}

static bool is_of_a_service(const struct prom_series *series)
{
	return has_pair(series->labels, "service=", strlen("service="));
}

static void remove_series(struct prom_metric *metric, struct prom_series *series)
{
	memmove(series, series + 1,
		(size_t)(metric->series.items + --metric->series.count - series) * sizeof(*series));
}

/* Whether the totals have the series. If so it takes their spelling, and a service's goes last. */
static bool meet(struct prom_metric *total, struct prom_series *series)
{
	VEC_FOR_EACH(&total->series, known) {
		struct prom_series found;

		if (!are_same_labels(known->labels, series->labels))
			continue;
		found = *known;
		memcpy(series->labels, found.labels, strlen(found.labels) + 1);
		if (is_of_a_service(known)) {
			remove_series(total, known);
			VEC_PUSH(&total->series, found);
		}
		return true;
	}
	return false;
}

/*
 * Each deployment brings pods with new names, so the services that have been silent longest make
 * way. Not if the run is so large that living ones might: a series that comes and goes has no rate.
 */
static void make_room(struct prom_metric *total, struct prom_metric *metric)
{
	size_t wanted = prom_metric__count(total), fresh = 0;

	VEC_FOR_EACH(&metric->series, series) {
		if (meet(total, series))
			fresh += is_of_a_service(series);
		else
			wanted++;
	}
	if (metric->series.count > total->max_series / 2)
		return;
	for (size_t i = 0; wanted > total->max_series && i + fresh < total->series.count;) {
		struct prom_series *series = &total->series.items[i];

		if (!is_of_a_service(series) ||
		    text__starts_with(series->labels, PROM_OVERFLOW_LABELS)) {
			i++;
			continue;
		}
		free(series->labels);
		remove_series(total, series);
		wanted--;
	}
}

/* The labels of the run that a series came from: the longest of the time's that it ends with. */
static const char *run_of(const struct prom_series *series, const struct prom_metric *observed)
{
	const char *longest = "";

	VEC_FOR_EACH(&observed->series, run) {
		if (strlen(run->labels) > strlen(longest) &&
		    text__ends_with(series->labels, run->labels) &&
		    has_pair(series->labels, run->labels, strlen(run->labels)))
			longest = run->labels;
	}
	return longest;
}

/* A run's gauges replace only those of runs with its labels, so it takes the others along. */
static void carry_gauges(const struct prom *totals, struct prom *run)
{
	const struct prom_metric *observed = NULL;
	const struct prom_series *own = NULL;

	VEC_FOR_EACH(&run->metrics, metric) {
		if (text__ends_with(metric->name, PROM_OBSERVED_ENDING)) {
			observed = find_metric(totals, metric->name, "");
			own = only_series(metric);
		}
	}
	VEC_FOR_EACH(&run->metrics, metric) {
		const struct prom_metric *total = find_metric(totals, metric->name, "");

		if (!own || !observed || !total || metric->type != PROM_GAUGE)
			continue;
		VEC_FOR_EACH(&total->series, series) {
			if (strcmp(run_of(series, observed), own->labels) != 0)
				prom_metric__add_series(metric, series);
		}
	}
}

int prom__add_run(struct prom *totals, struct prom *run, const char *filter)
{
	OWNED_MEM char *stem = filter ? find_stem(run) : NULL;

	if (stem)
		keep_filters_apart(totals, run, stem, filter);
	VEC_FOR_EACH(&run->metrics, metric) {
		struct prom_metric *total = find_metric(totals, metric->name, "");

		if (total && total->type != PROM_GAUGE)
			make_room(total, metric);
	}
	carry_gauges(totals, run);
	return prom__merge(totals, run);
}
