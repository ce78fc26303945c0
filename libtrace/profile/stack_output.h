/* Writes what a stack tool measured, in any of its formats. */
#pragma once

#include "libtrace/io/outputs.h"
#include "libtrace/profile/stack_profile.h"
#include "libtrace/profile/top_table.h"

/* What the writers are given. */
struct stack_output {
	const struct stack_profile *profile;
	const struct stack_style *style;
	bool timestamp;		     /* before text */
	const struct top_table *top; /* takes the place of text on standard output; may be NULL */
	struct top_choice top_choice;
};

extern const struct writer stack_writers[];

#define OPTS_STACK_VIEW(style)                                                                     \
	CLI_HEADING("Reading"),                                                                    \
		CLI_FLAG(0, "brief", &(style)->brief,                                              \
			 "as text, one screen of the heaviest functions and stacks"),              \
		CLI_FLAG(0, "pids", &(style)->pids,                                                \
			 "keep processes apart in folded stacks and graphs, as NAME-PID"),         \
		OPTS_STACK_FILTER(&(style)->filter)

/* Whether any of those, or --ignore-idle, was given. */
bool stack_style__has_view(const struct stack_style *style);
/* A usage error if --brief has no text to shorten. */
int stack_output__check_style(const struct outputs *outputs, const struct stack_style *style);
/* Applies the style's filter, writes to every output, flushes, and says what was dropped. */
int stack_output__write(struct outputs *outputs, struct stack_output report);

/* What a writer can hold, and the memory that it needs to do so, in bytes. */
struct stack_format {
	bool is_document; /* holds one report; such a format can also show a ratio */
	size_t per_frame;
	size_t per_box; /* for each frame of a path that a flame graph does not have yet */
	/* The size of what it writes. */
	size_t line_bytes, field_bytes, box_bytes;
	bool repeats_names;
};

const struct stack_format *stack_format__of(const struct output *output);

/* A usage error unless every output takes one report after another. */
int stack_output__check_intervals(const struct outputs *outputs, bool may_gather_in_file);
