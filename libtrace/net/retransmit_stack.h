/* The kernel stack in a struct retransmit_event. */
#pragma once

#include "libtrace/io/columns.h"

/* Of a whole row. The column's context points to a `struct kernel_symbols *`. */
extern const struct cell_type cell__retransmit_stack;
