/* A probe's event as a line of text or JSON. */
#pragma once

#include "libtrace/profile/frame.h"
#include "libtrace/probe/plan/plan.h"

struct named_event {
	const struct probe_event *event;
	const struct probe_plan *plan;
	uint64_t wall_ns;
	const struct stack *kernel, *user; /* or NULL */
};

void probe_event__print_header(const struct probe_plan *plan, FILE *out);
void probe_event__print_text(const struct named_event *named, FILE *out);
void probe_event__print_json(const struct named_event *named, FILE *out);
/* A last line of JSON, for events that found no room. */
void probe_event__print_loss(uint64_t wall_ns, uint64_t lost, FILE *out);
