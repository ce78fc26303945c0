/* The Prometheus counters of a struct retransmit_report. */
#include "libtrace/io/textfile.h"
#include "libtrace/net/retransmit_report.h"

#define MAX_LABELS 4

struct series {
	struct prom *prom;
	const struct labels *fixed;
	struct label items[MAX_LABELS];
	size_t count;
};

static void add_label(struct series *series, const char *name, const char *value)
{
	series->items[series->count++] = (struct label){ .name = name, .value = value };
}

static void add_counter(struct series *series, const char *name, const char *help, uint64_t count)
{
	prom_metric__add_fixed(prom__metric(series->prom, PROM_COUNTER, name, help),
			       &(struct labels){ series->items, series->count }, series->fixed,
			       PROM_COUNT(count));
}

/* A service or a port has a series only for the kinds that it has had. */
static void add_totals(struct series series, const struct retransmit_totals *totals)
{
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++) {
		struct series of_kind = series;

		add_label(&of_kind, "kind", retransmit_kind_names[kind]);
		if (!series.count || totals->segments[kind])
			add_counter(&of_kind, "tracewell_tcpretrans_segments_total",
				    "TCP segments retransmitted.", totals->segments[kind]);
	}
	add_counter(&series, "tracewell_tcpretrans_failed_segments_total",
		    "Retransmitted segments that never left this host.", totals->failed);
	add_counter(&series, "tracewell_tcpretrans_events_total",
		    "TCP retransmissions, each of one or more segments.", totals->events);
}

/* With no row, what was lost. */
static void add_row(struct series series, const struct retransmit_report *report,
		    const struct flow_retransmits *row)
{
	char port[8] = "[lost]";

	if (report->labels->per_service)
		add_label(&series, "service", row ? row->service : "[lost]");
	if (report->by_port) {
		if (row)
			snprintf(port, sizeof(port), "%u",
				 row->flow.local_port ?: row->flow.remote_port);
		add_label(&series, "port", port);
		add_label(&series, "tcp_role", row ? flow__role(&row->flow) : "[lost]");
	}
	add_totals(series, row ? &row->seen.totals : &report->summary.lost);
}

/* No label names a flow, so what found no room among the flows still counts in full. */
int retransmit_report__write_metrics(struct output *output, const void *data)
{
	const struct retransmit_report *report = data;
	OWNED_PROM struct prom prom = { .max_series = PROM_MAX_RUN_SERIES };
	struct series series = { .prom = &prom, .fixed = &report->labels->fixed };

	if (report->labels->per_service || report->by_port) {
		VEC_FOR_EACH(&report->summary.flows, row)
			add_row(series, report, row);
		if (report->summary.lost.events)
			add_row(series, report, NULL);
	} else {
		add_totals(series, &report->all);
	}
	prom__add_coverage(&prom, "tcpretrans", series.fixed,
			   report->window.end_ns - report->window.start_ns,
			   report->summary.skipped);
	return textfile__write(output, &prom, true);
}
