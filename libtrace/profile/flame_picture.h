/* Draws a finished flame graph. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/flame_graph.h"

/* A still picture with no script. Boxes too narrow to see are left out. */
void flame_svg__write(const struct flame_graph *graph, FILE *out);
/* A page that holds every stack. */
void flame_html__write(const struct flame_graph *graph, FILE *out);
