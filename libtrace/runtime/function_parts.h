/* Finds the code that a compiler split from a large function, which has no name once stripped. */
#pragma once

#include "libtrace/runtime/runtime.h"

/* Takes the function's range of file offsets in parts[0], and fills in as many others as it has. */
void function_parts__find(struct module *module, struct offset_range *parts, size_t max);
/* The end of the function that starts at a file offset. */
uint64_t function_parts__end(struct unwind_table *table, uint64_t start);
