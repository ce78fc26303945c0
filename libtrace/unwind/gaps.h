/* Fills what the file's own tables left blank. */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/file_window.h"

/* Code gets rules from its instructions. Padding takes the rule before it, which saves a row. */
void gaps__paint(struct file_window *code, struct canvas *canvas);
