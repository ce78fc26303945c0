/* Makes flame graphs, and their headings, from what was measured. */
#pragma once

#include "libtrace/profile/flame_graph.h"
#include "libtrace/profile/stack_profile.h"

/* Finished, and ready to draw. */
struct flame_graph *flame_source__from_profile(const struct stack_profile *profile,
					       const struct stack_style *style);

/* Adds a finished graph's totals to its heading, and whatever a comparison needs said. */
void flame_source__add_totals(struct flame_graph *graph);

/* A time if the caption's unit is one, else a count of `unit`. The caller frees it. */
char *flame_caption__describe_weight(const struct flame_caption *caption, double weight,
				     const char *unit);
/* For an event that holds waits beside time on the CPU, else NULL. */
const char *flame_source__title_of_waits(const char *event);
