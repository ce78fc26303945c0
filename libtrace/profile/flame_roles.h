/* What a stack's frames mean for the tables of functions, on a page and on a terminal alike. */
#pragma once

#include "libtrace/profile/flame_graph.h"

struct stack_box {
	uint32_t label;
	bool in_kernel;
};

/* Reads a finished graph's stacks, one at a time. */
struct flame_roles {
	const struct flame_graph *graph;
	struct label_role *by_label;
	VEC(struct stack_box) boxes; /* the graph's root is the first */
	/* The boxes whose functions have the stack's weight as their own; 0 for none. */
	size_t own, waker;
};

void flame_roles__init(struct flame_roles *roles, const struct flame_graph *graph);
/* The stack that has this node's own weight. */
void flame_roles__read(struct flame_roles *roles, uint32_t node);
void flame_roles__done(struct flame_roles *roles);

bool flame_label__is_handover(const struct flame_label *label);
/* As frame_roles__is_constant(), but never of a thread or of a script's own function. */
bool flame_label__is_constant(const struct flame_label *label);
