/* The functions that a growing profile spends the most in, lately and in all. */
#pragma once

#include <stdio.h>

#include "libtrace/base/pool.h"
#include "libtrace/profile/stack_fields.h"

/* "Recent" means this many updates. */
#define TOP_RECENT_UPDATES 5
/* At twice this many functions, only these heaviest and the recent ones are kept. */
#define TOP_KEPT_FUNCTIONS 16384UL

struct top_weight {
	uint64_t recent[TOP_RECENT_UPDATES], in_all;
};

struct top_table {
	struct table functions;
	struct pool names;
	struct stack_fields fields;
	VEC(uint64_t) counted; /* of each sample's weight */
	struct top_weight total, lost;
	uint64_t counted_loss;
	uint64_t updates, stacks;
	size_t kept_functions;
};

struct top_choice {
	bool recent;
	bool by_total;
};

void top_table__init(struct top_table *top);
void top_table__done(struct top_table *top);

/* Takes the profile so far: samples keep their places, but for a last one that holds the loss. */
void top_table__update(struct top_table *top, const struct stack_profile *profile);
/* The next profile starts from nothing. */
void top_table__restart(struct top_table *top);

/* Such as "490 samples, 0% lost", with no newline. Only the profile's unit and event are used. */
void top_table__write_totals(const struct top_table *top, struct top_choice choice,
			     const struct stack_profile *kind, FILE *out);
/* A heading and the hottest functions, in at most max_lines of at most max_columns. */
void top_table__write(const struct top_table *top, struct top_choice choice, size_t max_lines,
		      size_t max_columns, FILE *out);
