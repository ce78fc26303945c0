/* Columns of a struct probe_event. */
#pragma once

#include "libtrace/io/columns.h"

/* The context of these two is the plan. */
extern const struct cell_type cell__probe_name;
/* NAME=VALUE for each that is shown, or an object of them. */
extern const struct cell_type cell__probe_values;
