/* Gives a stack report the memory that each stack holds, and says what is missing. */
#pragma once

#include "libtrace/leak/census_log.h"
#include "libtrace/stacks/report.h"

/* Its members are open to leak_output.c. */
struct leak_report {
	const struct leak_options *options;
	struct blocks *blocks;
	struct stack_report *stacks;
	struct census_log logs[LEAK_VIEWS];

	/* Of the report under way. A sample's tag is its finding's index, plus one. */
	enum leak_view view;
	struct table findings;
	struct block_list list; /* only if it is to be shown */
	uint64_t bytes_in_flight;

	bool has_told_of_sampling;
	uint64_t told_untracked, told_lost, told_unpaired;
};

/* The tool's `writers`. */
extern const struct writer leak_writers[];

/* A part of the session, with the stack report that it fills. NULL with errno, which is reported.
 */
struct leak_report *leak_report__new(struct stack_capture *capture, struct blocks *blocks,
				     const struct leak_options *options);

/* Tells the writers of the report under way. */
void leak_output__prepare(const struct leak_report *report, const struct outputs *outputs);
