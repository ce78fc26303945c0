/* Rules for Go code, from the stack pointer deltas that its runtime keeps for tracebacks. */
#pragma once

#include "libtrace/elf/gopclntab.h"
#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/file_window.h"

void go_rules__paint(const struct gopclntab *table, struct file_window *code,
		     struct canvas *canvas);
