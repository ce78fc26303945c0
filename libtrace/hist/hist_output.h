/* The formats that histograms are written in. Needs no privilege and no libbpf. */
#pragma once

#include "libtrace/hist/snapshot_merger.h"
#include "libtrace/io/output.h"

#define HIST_FORMATS_HELP "text, json, prometheus, or a heat map as svg or html"

struct hist_style {
	/* What text shows besides the rows. */
	bool origin; /* the tool, the host and the span */
	bool timestamp;
	bool summary; /* BCC's average, total and count, over all groups */
	bool percentiles;

	bool is_grouped;		 /* events are split by a label */
	const struct merge_rule *panels; /* of a heat map; NULL in a live run: one per group */
};

#define OPTS_HIST_STYLE(style)                                                                     \
	CLI_FLAG('e', "extension", &(style)->summary, "add the average, total and count"),         \
		CLI_FLAG(0, "percentiles", &(style)->percentiles,                                  \
			 "add p50, p90, p99, p99.9 and the maximum")

/* One or more snapshots of the same measure and span. */
struct hist_report {
	const struct hist_style *style;
	const struct snapshot *snapshots;
	size_t count;
	bool is_last;
};

/* They take a struct hist_report. */
extern const struct writer hist_writers[];
