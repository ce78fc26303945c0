/* What profile's options mean: which events it samples and how often, and how it shows them. */
#pragma once

#include "libtrace/stacks/sampler.h"
#include "libtrace/stacks/stack_report.h"

enum sample_view {
	VIEW_STACKS,
	VIEW_TOP,
	VIEW_HEATMAP,
	VIEW_EVENTS,
};

struct sample_tool_options {
	struct session_options session;
	struct stack_options stacks;
	struct sampler_options sampler;
	struct counter events[2]; /* the second divides the first */
	enum sample_view view;
};

/* Reports a view or a ratio that the format cannot hold. */
int sample_tool__check(const struct sample_tool_options *options, enum format format);

/* The whole run of an object of bpf/profile.bpf.c. Returns what run() should. */
int sample_tool__run(struct session *session, const struct bpf_object *object,
		     const struct sample_tool_options *options);
