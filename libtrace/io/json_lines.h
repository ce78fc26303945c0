/* Reads the objects of a JSON Lines file, passing over whatever else it holds. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "libtrace/io/line.h"

/* Calls use() for each object. Returns as line__read_all() does. */
int json_lines__read(FILE *in, size_t max_bytes, struct line_tally *tally,
		     int (*use)(void *context, const json_t *object), void *context);

/* The tool that wrote the object, or NULL if it is not a line of ours. */
const char *json_lines__tool(const json_t *object);
