/*
 * Rules for code that has no CFI, found by following its control flow from each function's entry.
 * It needs no symbols. A function whose paths contradict one another is left blank.
 */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/cursor.h"

/*
 * `code` may reach beyond the canvas, and should, so that functions at its edges are whole. If it
 * lies between fences (fences.h), it may be as little as one function.
 */
void code_flow__paint(struct cursor code, bool is_fenced, struct canvas *canvas);
