/* Writes slow spans as they come, and their summary at the end. */
#pragma once

#include "libtrace/io/json.h"
#include "libtrace/io/outputs.h"
#include "libtrace/path/causes.h"
#include "libtrace/profile/stack_output.h"

struct span_summary {
	const char *noun; /* such as "requests" */
	uint64_t slower_ns;
	uint64_t seen, slow, explained, open;
	struct causes causes;
	char *dropped;	/* the filters' shares of the slow spans' time, or NULL */
	char *unlisted; /* what could not be timed, or NULL */
};

/* Such as "3 of 90 requests took 100 ms or more". The caller frees it. */
char *span_summary__describe(const struct span_summary *summary);

/* What the writers are given: a span, or else the summary with its profile. */
struct span_report {
	const struct span *span;
	const struct span_summary *summary;
	const struct stack_output *stacks;
	bool is_command, is_brief;
};

extern const struct writer span_writers[];

int span_text__write(struct output *output, const void *data);
int span_json__write(struct output *output, const void *report);
/* Its keys, in the object that is open. */
void span_json__write_piece(struct json *json, const struct span *span, const struct piece *piece);
int timeline__write(struct output *output, const void *report);
int span_page__write(struct output *output, const void *data);
void span_page__done(void *state);

struct paged_span {
	uint64_t ns;
	char *json;
	size_t size;
};

struct span_page {
	VEC(struct paged_span) spans;
	size_t bytes;
	uint64_t offered, left_out_up_to_ns;
};

struct timeline {
	uint64_t spans, drawn, events, tracks, flows;
};
