/* A finished history with at least one run, as a strip of bars for each figure, and its tables. */
#pragma once

#include "libtrace/io/output.h"
#include "libtrace/use/history.h"

struct history_report {
	const struct history *history;
	const char *title;
	uint64_t period_ns; /* for a table of periods in place of the strips, in text; or 0 */
};

/* They take a struct history_report. */
extern const struct writer history_writers[];

void history_picture__text(const struct history_report *report, unsigned int columns, bool color,
			   FILE *out);
/* 0 or -ENOMEM. */
int history_picture__svg(const struct history_report *report, FILE *out);
