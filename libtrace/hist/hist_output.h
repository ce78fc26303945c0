/* Writes reports of histograms in the output's format. Needs no privilege and no libbpf. */
#pragma once

#include "libtrace/hist/prom.h"
#include "libtrace/io/output.h"
#include "libtrace/hist/heat_output.h"

#define HIST_FORMATS (FORMAT_BIT(FORMAT_JSON) | FORMAT_BIT(FORMAT_PROMETHEUS) | HEAT_FORMATS)
#define HIST_FORMATS_HELP "text, json, prometheus, or a heat map as svg or html"

struct hist_style {
	/* What text shows besides the rows. */
	bool timestamp;
	bool summary; /* BCC's average, total and count, over all groups */
	bool percentiles;

	bool is_grouped;		 /* events are split by a label */
	const struct merge_rule *panels; /* of a heat map; NULL for one per group */
};

#define OPTS_HIST_STYLE(style)                                                                     \
	CLI_FLAG('e', "extension", &(style)->summary, "add the average, total and count"),         \
		CLI_FLAG(0, "percentiles", &(style)->percentiles,                                  \
			 "add p50, p90, p99, p99.9 and the maximum")

struct hist_output;

/* Checks a Prometheus file that is already there, and reports its failure. */
int hist_output__open(struct output *output, const struct hist_style *style,
		      struct hist_output **ret_writer);
void hist_output__free(struct hist_output *writer);
DEFINE_OWNED(hist_output, hist_output__free)

/* A report is one or more snapshots of the same measure and span. Reports its failure. */
int hist_output__write(struct hist_output *writer, const struct snapshot *snapshots, size_t count,
		       bool is_last);
