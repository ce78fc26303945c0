/* Adds up the samples that a format would print alike, and sorts them by ascending weight. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/profile/stack_fields.h"

/*
 * A field as the format prints it, which the caller frees. A frame's text must depend on nothing
 * but the frame, since it is asked for once.
 */
typedef char *stack_field_renderer(const struct stack_field *field, enum stack_layout layout,
				   const struct stack_style *style);

struct merged_stack {
	const uint8_t *fields; /* packed: see stack_merge__texts() */
	uint64_t weight;       /* in the profile's unit; never 0 */
	size_t sample;	       /* the index of the first of those that were merged */
};

struct stack_merge {
	VEC(struct merged_stack) stacks;
	struct pool packed, pooled_texts;
	VEC(const char *) texts; /* by their index in that pool */
	VEC(const char *) unpacked;
};

void stack_merge__init(struct stack_merge *merge, const struct stack_profile *profile,
		       const struct stack_style *style, stack_field_renderer *render);
/* One for each field, in folded order. They are good until the next call. */
const char *const *stack_merge__texts(struct stack_merge *merge, const struct merged_stack *stack,
				      size_t *ret_count);
void stack_merge__done(struct stack_merge *merge);
