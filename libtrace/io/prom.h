/* A set of Prometheus metrics, and its text. All zeroes is an empty set. */
#pragma once

#include <stdio.h>

#include "libtrace/io/labels.h"

/* The first line ends in the format number, which changes only with the layout. */
#define PROM_FIRST_LINE_STEM "# Tracewell metrics, format "
#define PROM_FORMAT 1
#define PROM_LAST_LINE "# End of Tracewell metrics"

/* Of one metric. Further label sets are added up under the label below, and their run's own. */
#define PROM_MAX_SERIES 256
/* Which label sets overflow depends on those that the file has, so a run keeps more. */
#define PROM_MAX_RUN_SERIES 16384
#define PROM_OVERFLOW_LABELS "overflow=\"true\""
/* A longer value is cut, and ends in a hash of the whole. */
#define PROM_MAX_LABEL_BYTES 255
#define PROM_OBSERVED_ENDING "_observed_seconds_total"
#define PROM_LOST_ENDING "_lost_events_total"
/* These gauges stand beside totals, and so take a filter's label as those do. */
#define PROM_IS_BESIDE_TOTALS(name) (strstr(name, "_pending") || strstr(name, "_untimed_conn"))

/* Every histogram has the bounds 1, 2, 4 ... 2^25 microseconds, then +Inf. */
#define PROM_BUCKETS 27

/* In billionths, so that counts and seconds both add up exactly, run after run. */
typedef unsigned __int128 prom_value;
#define PROM_COUNT(count) ((prom_value)(count)*1000000000)
#define PROM_SECONDS(ns) ((prom_value)(ns))

enum prom_type {
	PROM_COUNTER,
	PROM_GAUGE,
	PROM_HISTOGRAM,
};

/* By type, then NULL. */
extern const char *const prom_type_names[];

struct prom_series {
	char *labels;			  /* as they stand between the braces */
	size_t run_bytes;		  /* how much of their end is the same for the whole run */
	prom_value value;		  /* a histogram's sum */
	prom_value buckets[PROM_BUCKETS]; /* cumulative */
};

struct prom_metric {
	char *name, *help;
	enum prom_type type;
	VEC(struct prom_series) series;
	size_t max_series;
	bool began_to_overflow; /* since it was made or read */
};

struct prom {
	VEC(struct prom_metric) metrics;
	size_t max_series; /* if not PROM_MAX_SERIES */
};

void prom__done(struct prom *prom);
#define OWNED_PROM __attribute__((cleanup(prom__done)))

/* Finds or adds a metric. The pointer is good until the next one is added. */
struct prom_metric *prom__metric(struct prom *prom, enum prom_type type, const char *name,
				 const char *help) __attribute__((returns_nonnull));

/* As they stand between the braces. The labels may be NULL. The caller frees the text. */
char *prom__format_labels(const struct labels *labels);

/* Appends labels that the whole run has, which may be NULL. The series must own its text. */
void prom_series__label_run(struct prom_series *series, const struct labels *labels);

/* How many series count toward max_series. */
size_t prom_metric__count(const struct prom_metric *metric);
/* Adds to a counter's or gauge's series, which starts at 0. The labels may be NULL. */
void prom_metric__add(struct prom_metric *metric, const struct labels *labels, prom_value value);
/* The same, followed by the run's fixed labels. */
void prom_metric__add_fixed(struct prom_metric *metric, const struct labels *labels,
			    const struct labels *fixed, prom_value value);
/* The same for a series whose labels are already text. */
void prom_metric__add_series(struct prom_metric *metric, const struct prom_series *series);

/*
 * Adds to tracewell_TOOL_observed_seconds_total and tracewell_TOOL_lost_events_total. The labels
 * are the whole run's.
 */
void prom__add_coverage(struct prom *prom, const char *tool, const struct labels *labels,
			uint64_t observed_ns, uint64_t lost);

/*
 * Adds counters and histograms. A gauge's series replace all its earlier ones. Returns -EINVAL if
 * the two give one name different types; `into` is then partly changed.
 */
int prom__merge(struct prom *into, const struct prom *from);

void prom__write(const struct prom *prom, FILE *out);
