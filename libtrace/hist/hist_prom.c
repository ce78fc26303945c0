#include "libtrace/hist/hist_prom.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

static void add_hist(struct prom_metric *metric, const struct snapshot *snapshot)
{
	const struct hist *hist = &snapshot->hist;
	struct prom_series series = { .labels = prom__format_labels(&snapshot->group),
				      .value = PROM_SECONDS(hist->sum_ns) };

	prom_series__label_run(&series, &snapshot->fixed);
	VEC_FOR_EACH(&hist->bins, bin) {
		uint64_t high_ns = hist__bucket_high_ns(bin->bucket);

		for (size_t i = 0; i < PROM_BUCKETS; i++) {
			if (i == PROM_BUCKETS - 1 || high_ns < NSEC_PER_USEC << i)
				series.buckets[i] += PROM_COUNT(bin->count);
		}
	}
	prom_metric__add_series(metric, &series);
	free(series.labels);
}

void hist_prom__add(struct prom *prom, const struct snapshot *snapshots, size_t count,
		    bool are_grouped)
{
	if (!count)
		return;

	const char *variant = snapshots->variant;
	OWNED_MEM char *measure =
		mem__printf("%s%s%s", snapshots->tool, variant ? "_" : "", variant ?: "");
	OWNED_MEM char *name = mem__printf("tracewell_%s_seconds", measure);
	OWNED_MEM char *help = mem__printf("Latencies that %s measured.", snapshots->tool);
	struct prom_metric *metric = prom__metric(prom, PROM_HISTOGRAM, name, help);
	OWNED_PROM struct prom requests = { .max_series = prom->max_series };
	struct labels run = labels__find(&snapshots->watched, "function") ? snapshots->watched
									  : (struct labels){};
	struct pool strings = {};
	uint64_t lost = 0;

	for (size_t i = 0; i < count; i++) {
		if (snapshots[i].hist.count || !are_grouped)
			add_hist(metric, &snapshots[i]);
		request_figures__add_metrics(
			&snapshots[i].requests, snapshots[i].hist.count, measure,
			snapshots[i].group.count || !are_grouped ? &snapshots[i].group : NULL,
			&snapshots[i].fixed, &requests);
		blame__add_metrics(&snapshots[i].blame, snapshots[i].hist.sum_ns, measure,
				   &snapshots[i].group, &snapshots[i].fixed, &requests);
		lost += snapshots[i].lost;
	}
	prom__merge(prom, &requests); /* which replaces the gauges */
	labels__extend(&run, &strings, &snapshots->fixed);
	prom__add_coverage(prom, measure, &run, snapshot__observed_ns(snapshots), lost);
	pool__done(&strings);
}
