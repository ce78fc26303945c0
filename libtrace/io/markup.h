/* What the SVG pictures and the HTML pages share. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Every picture is this wide, in pixels, and scales to its window. */
#define SVG_WIDTH 1200
#define SVG_MARGIN 12
#define SVG_LINE_HEIGHT 17
/* The advance of a character of the "mono" class. Other text is no wider on average. */
#define SVG_CHARACTER_WIDTH 6.65

/* Writes any bytes as text that is safe in an element and in a quoted attribute. */
void markup__text(FILE *out, const char *text);
/* The same, cut to at most `columns` with an ellipsis. */
void markup__fitted(FILE *out, const char *text, size_t columns);
size_t markup__columns(const char *text);
/* The longest end of the text that fits. */
const char *markup__last_columns(const char *text, size_t columns);

/* A file of its own, on white. The classes are "title", "heading", "note", "mono", "end", "mid". */
void svg__begin(FILE *out, int height, const char *title);
void svg__begin_sized(FILE *out, int width, int height, const char *title);
void svg__end(FILE *out);
void svg__text(FILE *out, double x, double y, const char *classes, const char *text);
/* A key's colour sample and its name, on the baseline y. */
void svg__swatch(FILE *out, double x, double y, const char *fill, const char *name);
/* Defines the fill "url(#gap)": hatching, for time with no data. */
void svg__define_gap(FILE *out);
