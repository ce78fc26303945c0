/* Names what a capture has tallied, writes it to every output, and says what is missing. */
#pragma once

#include "libtrace/profile/stack_output.h"
#include "libtrace/stacks/capture.h"

/* The tool's `writers` are stack_writers. */
#define OPTS_STACK_OUTPUT(session)                                                                 \
	CLI_HEADING("Output"), OPT_FOLDED(&(session)->output), OPT_JSON(&(session)->output),       \
		OPTS_OUTPUT(&(session)->output), OPTS_LABELS(&(session)->labels)

/* For a tool that then calls stack_output__check_intervals(), to refuse files. */
#define OPT_STACK_INTERVAL(schedule)                                                               \
	CLI_DURATION('i', "interval", &(schedule)->interval_ns,                                    \
		     "time between reports (one, at the end)")

/* What the latest sample points to. */
struct record_in_hand {
	struct tally_key key;
	struct task_stacks tasks[2];
	struct stack_room rooms[2][2]; /* for each task's halves */
};

struct stack_report {
	struct stack_capture *capture;
	struct stack_profile kind;
	struct top_table *top; /* is brought up to date by each report; may be NULL */
	struct top_choice top_choice;
	bool wants_only_top; /* so no stack need outlast an update of it */
	bool needs_ids;	     /* a writer looks stacks up by them */

	/* Of the profile under way. */
	struct record_in_hand in_hand;
	struct pool labels;
	struct table labels_by_service;
	uint64_t lost;

	uint64_t reported_loss[LOSS_KINDS];
	/* Since the last warnings. */
	uint64_t total, lost_in_kernel, skipped;
	struct tally_overflow overflow;
	size_t last_count;    /* of samples */
	size_t named_records; /* those of the tally that the top table has seen */
};

/*
 * A part of the session. `kind` has the layout, unit, event and period of every report. Refuses an
 * output that cannot take a report for each interval: NULL, with errno.
 */
struct stack_report *stack_report__new(struct stack_capture *capture, struct stack_profile kind);

/* The part's `report` step, for a tool that has its own loop. It writes the time for -T too. */
int stack_report__write(struct stack_report *report);
/* Brings the top table up to date, between reports. Reports its failure. */
int stack_report__update_top(struct stack_report *report);

/* Says whose report it is, and of which window: for a tool that makes its own profile. */
void stack_report__fill_heading(const struct session *session, struct stack_profile *profile);
