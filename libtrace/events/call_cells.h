/* Columns for how a system call ended. */
#pragma once

#include "libtrace/io/columns.h"

/* Of a 32-bit result. Text has the errno or 0; JSON has its name, and no key if the call worked. */
extern const struct cell_type cell__call_error;
/* Of the same. Text has -1, and JSON no key, if the call failed. */
extern const struct cell_type cell__call_value;
