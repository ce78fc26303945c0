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
		if (metric->type == PROM_GAUGE && !strstr(metric->name, PROM_OPEN_WORD))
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
		OWNED_MEM char *own = prom__format_labels(
			&LABELS({ .name = "filter", .value = *filter ? filter : "none" }));

		VEC_FOR_EACH(&run->metrics, metric) {
			VEC_FOR_EACH(&metric->series, series)
				add_labels(series, own);
		}
	}
}

int prom__add_run(struct prom *totals, struct prom *run, const char *filter)
{
	OWNED_MEM char *stem = filter ? find_stem(run) : NULL;

	if (stem)
		keep_filters_apart(totals, run, stem, filter);
	return prom__merge(totals, run);
}
