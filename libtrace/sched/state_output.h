/* Writes a struct state_window as a table, or as a JSON line for each row. */
#pragma once

#include "libtrace/io/outputs.h"

#define STATES_TOP_DEFAULT (-1) /* a screenful on a terminal, else every row */

extern const struct writer state_writers[];
