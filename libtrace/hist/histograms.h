/* The part of a histogram tool that collects each interval and writes it to every output. */
#pragma once

#include "libtrace/hist/hist_collector.h"
#include "libtrace/hist/hist_output.h"

/* What the user chooses. */
struct hist_options {
	enum hist_unit unit;
	struct hist_style style; /* the timestamp is taken from the session's schedule */
	int64_t shared_rows;
};

#define OPT_MILLISECONDS(options)                                                                  \
	CLI_CHOICE('m', "milliseconds", &(options)->unit, HIST_MSECS, "rows of milliseconds")
#define OPTS_HIST(options, session_options)                                                        \
	OPT_TIMESTAMP(&(session_options)->schedule), OPTS_HIST_STYLE(&(options)->style),           \
		OPT_JSON(&(session_options)->output),                                              \
		OPTS_OUTPUT(&(session_options)->output, HIST_FORMATS_HELP),                        \
		CLI_RANGE(0, "hash-storage-size", "N", &(options)->shared_rows, 1, 1 << 24,        \
			  "room for N pairs of a group and a power of two")

/*
 * Gives a group's snapshot its labels, and any comm or title. `id` and `name` are what the
 * program passed to hist_record(). With --per-service the group already has `service`, and
 * all the cgroups of that name are added up. The pool lasts as long as the snapshot.
 */
typedef void hist_labeller(uint64_t id, const char *name, struct pool *strings,
			   struct snapshot *snapshot, void *context);

/* What the tool says of itself. */
struct hist_tool {
	const char *name, *variant; /* as in struct snapshot */
	struct labels watched;
	enum hist_scale scale; /* of its own groups, without services */
	hist_labeller *label;  /* unused with HIST_ONE_GROUP */
	/* If given, it may regroup each interval before the labeller sees it. Reports its failure.
	 */
	int (*prepare)(struct hist_interval *interval, void *context);
	bool has_requests; /* an idle interval's line has their figures too */
	bool has_blame;	   /* so every line has the list, which `prepare` fills */
	void *context;
};

/* The session's writers must be hist_writers. It copies the tool and the options. */
void histograms__new(struct session *session, struct hist_bpf bpf, const struct hist_tool *tool,
		     const struct hist_options *options);
