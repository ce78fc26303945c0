/* Draws a finished flame graph. */
#pragma once

#include <stdio.h>

#include "libtrace/io/markup.h"
#include "libtrace/profile/flame_graph.h"

/* In pixels. */
struct flame_sizes {
	int64_t width, row_height;
	double min_box_width;
};

#define FLAME_DEFAULT_SIZES                                                                        \
	{                                                                                          \
		SVG_WIDTH, 17, 0.2                                                                 \
	}

/* A still picture with no script. Boxes too narrow to see are left out. */
void flame_svg__write(const struct flame_graph *graph, FILE *out);
void flame_svg__write_sized(const struct flame_graph *graph, const struct flame_sizes *sizes,
			    FILE *out);
/* A page that holds every stack. */
void flame_html__write(const struct flame_graph *graph, FILE *out);
