/* The colours of a flame graph's boxes, and their key. The page is given them as data. */
#pragma once

#include "libtrace/profile/flame_graph.h"

/* A comparison's scale runs from a quarter to four times, with grey in the middle. */
#define FLAME_SCALE_STEPS 17
#define FLAME_SCALE_OCTAVES 2

struct color {
	char text[8]; /* #rrggbb */
};

/* The kind gives the hue. The name varies it a little, the same way in every graph. */
struct color flame_color__of_label(const struct flame_graph *graph,
				   const struct flame_label *label);
struct color flame_color__of_step(int step);
struct color flame_color__of_node(const struct flame_graph *graph, const struct flame_node *node);
/* The quotient of the two series that is drawn grey. */
double flame_color__pivot(const struct flame_graph *graph);

struct flame_key {
	size_t count;
	struct flame_key_entry {
		char name[64];
		struct color color;
	} entries[2 * FLAME_KINDS];
};

/* Lists the kinds that the graph holds, or the points of a comparison's scale. */
void flame_key__init(struct flame_key *key, const struct flame_graph *graph);
/* Such as "kernel" or "waker: kernel". */
void flame_label__describe(const struct flame_label *label, char text[static 64]);
