/* Finds the line of a Python frame, in the table that its code object has. */
#pragma once

#include "libtrace/runtime/runtime.h"

struct cpython_lines {
	uint32_t minor;
	uint32_t first; /* the line that the code starts on */
	const uint8_t *bytes;
	size_t size;
};

/* `offset` is in bytes, and negative before the first instruction. Returns 0 for no line. */
uint32_t cpython_lines__find(const struct cpython_lines *lines, int64_t offset);
/* Sets the name's line, unless its code has been freed since. Use under guard__call(). */
void cpython__find_line(struct peek *peek, const struct runtime_file *file,
			struct runtime_name *name);
