/* The whole run of a histogram tool, from the start of tracing to the last report. */
#pragma once

#include "libtrace/hist/hist_collector.h"
#include "libtrace/base/pool.h"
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
 * Gives a group's snapshot its labels, and a comm if it has one. `id` and `name` are what the
 * program passed to hist_record(). The pool lasts as long as the snapshot.
 */
typedef void hist_labeller(uint64_t id, const char *name, struct pool *strings,
			   struct snapshot *snapshot, void *context);

/* What the tool says of itself. */
struct hist_tool {
	const char *name, *variant; /* as in struct snapshot */
	struct group watched;
	const char *banner;
	enum hist_scale scale;
	hist_labeller *label; /* unused with HIST_ONE_GROUP */
	void *context;
};

/* Starts the session and finishes it. Returns what a tool's run() should. */
int hist_report__run(struct session *session, const struct bpf_object *object,
		     const struct hist_tool *tool, const struct hist_options *options);

/* For a labeller. */
void snapshot__add_label(struct snapshot *snapshot, struct pool *strings, const char *name,
			 const char *value);
void snapshot__add_number(struct snapshot *snapshot, struct pool *strings, const char *name,
			  uint64_t value);
