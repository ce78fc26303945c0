/* A self-contained HTML page: one of viewer/'s programs, and its data. */
#pragma once

#include <stdio.h>

#include "libtrace/io/json.h"

enum page_viewer {
	PAGE_FLAME_GRAPH,
	PAGE_HEAT_MAP,
	PAGE_SLOW_SPANS,
};

/* Writes the head and the viewer's controls. More of the body may follow. */
void page__begin(FILE *out, enum page_viewer viewer, const char *title);
/* Opens the JSON object that the viewer reads. */
struct json page__begin_data(FILE *out);
/* Adds [first, second] to an array. */
void page__pair(struct json *json, const char *first, const char *second);
/* Closes the object, and adds the viewer's script. */
void page__end(struct json *json, enum page_viewer viewer);
