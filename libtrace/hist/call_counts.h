/* A report of system calls, from the histograms of bpf/syscount.bpf.c. */
#pragma once

#include "bpf/abi/calls/syscount.h"
#include "libtrace/hist/hist_collector.h"

struct call_error {
	uint32_t number;
	uint64_t count;
};

/* A system call, or a process. */
struct call_row {
	char name[HIST_NAME_SIZE]; /* untrusted */
	uint32_t tgid;
	const char *service; /* NULL without --per-service */
	uint64_t count, failed, sum_ns, max_ns;
	VEC(struct call_error) errors; /* the commonest first */
};

struct call_style {
	const struct syscount_config *config;
	int64_t top; /* rows; 0 for ten in text and all in JSON */
	bool in_milliseconds;
};

struct call_counts {
	const struct call_style *style;
	const struct label_options *labels;
	struct session_window window;
	struct table rows; /* of struct call_row, the most calls or time first */
	uint64_t lost, skipped;
	struct pool services;
};

/* Fills `rows`, from an interval whose services have been merged. */
void call_counts__gather(struct call_counts *counts, const struct hist_interval *interval,
			 struct session *session);
void call_counts__done(struct call_counts *counts);

/* Text and JSON. */
extern const struct writer call_count_writers[];
