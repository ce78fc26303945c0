/* Each finishes a heat map that holds at least one snapshot, and draws it. 0 or -EOVERFLOW. */
#pragma once

#include <stdio.h>

#include "libtrace/hist/heat_map.h"

int heat_svg__write(struct heat_map *map, FILE *out);
int heat_html__write(struct heat_map *map, FILE *out);

struct heat_terminal {
	unsigned int columns;
	bool color;
};

int heat_text__write(struct heat_map *map, struct heat_terminal terminal, FILE *out);
