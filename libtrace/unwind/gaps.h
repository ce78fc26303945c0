/* Fills what the file's own tables left blank. */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/file_window.h"
#include "libtrace/unwind/unwind_table.h"

/*
 * Code from `from` on gets rules from its instructions. Padding takes the rule before it, which
 * saves a row. The canvas should start this much earlier, or padding at its start passes for code.
 */
#define GAPS_LEAD 64
void gaps__paint(struct file_window *code, uint64_t from, struct canvas *canvas);

/* The same for a small canvas, if that takes no more code than lies between the nearest fences. */
enum rule_source gaps__paint_fenced(struct file_window *code, uint64_t from, struct canvas *canvas);
