/* The text of a script frame's name: "FUNCTION (FILE)". */
#pragma once

#include "libtrace/runtime/runtime.h"

/* For parts that are bytes. The scope and the file may be missing. Each part ends at any NUL. */
void runtime_name__format(const struct runtime_name *name, const char *separator,
			  char text[RUNTIME_TEXT_BYTES]);

/* Leaves the function in the text, and returns the file. NULL, with no change, if it has none. */
const char *name_text__split(char *text);
