/*
 * In Node 24, the code of V8's middle compiler has no table of places. What was inlined is known
 * only at its calls, from the recipes for turning a frame back into the interpreter's.
 */
#pragma once

#include "libtrace/runtime/v8/code.h"

#define V8_MAGLEV_RELEASE 1306

/* Lists the functions at a return address, outermost first, as indexes of literals. 0 if unknown.
 */
uint32_t v8_maglev__find_functions(const struct v8_code *code, uint64_t return_address,
				   uint32_t ret_literals[V8_MAX_INLINED_DEPTH], void *memory);
