/* The formats that a heat map is drawn in. */
#pragma once

#include "libtrace/hist/heat_map.h"
#include "libtrace/io/output.h"

/* The report is the address of a `struct heat_map *`. Text fits the terminal, in colour there. */
extern const struct writer heat_writers[];

int heat_output__write_svg(struct output *output, const void *report);
int heat_output__write_html(struct output *output, const void *report);
