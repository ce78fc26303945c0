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
};

/* What the writers are given: a span, or else the summary with its profile. */
struct span_report {
	const struct span *span;
	const struct span_summary *summary;
	const struct stack_output *stacks;
	bool is_command;
};

extern const struct writer span_writers[];

int span_text__write(struct output *output, const void *data);
int span_json__write(struct output *output, const void *report);
/* Its keys, in the object that is open. */
void span_json__write_piece(struct json *json, const struct span *span, const struct piece *piece);
int timeline__write(struct output *output, const void *report);

struct timeline {
	uint64_t spans, drawn, events, tracks, flows;
};
