/* Draws a heat map in the output's format. */
#pragma once

#include "libtrace/io/output.h"
#include "libtrace/hist/heat_map.h"

#define HEAT_FORMATS (FORMAT_BIT(FORMAT_SVG) | FORMAT_BIT(FORMAT_HTML))

/* Text fits the terminal, and has colour only there. Reports its failure. */
int heat_output__write(struct heat_map *map, struct output *output);
