/* The axis of a picture over time, in the local zone. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Since the Unix epoch. The end is after the start. */
struct time_axis {
	uint64_t start_ns, end_ns;
};

/* From 0 to 1. */
double time_axis__position(struct time_axis axis, uint64_t wall_ns);

/* A line of marks, for under a plot of at least 13 characters. */
void time_axis__print(struct time_axis axis, unsigned int indent, unsigned int width, FILE *out);
/* The same in SVG, hanging from y. */
void time_axis__draw(struct time_axis axis, int left, int width, int y, FILE *out);

/* Such as "2026-01-31 12:00:00 to 12:00:10 CET", with any milliseconds. The caller frees it. */
char *time_axis__describe_span(uint64_t start_ns, uint64_t end_ns);
