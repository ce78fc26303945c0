#pragma once

enum format {
	FORMAT_DEFAULT, /* not chosen on the command line */
	FORMAT_TEXT,
	FORMAT_FOLDED,
	FORMAT_JSON,
	FORMAT_PROMETHEUS,
	FORMAT_PPROF,
	FORMAT_TRACE,
	FORMAT_SVG,
	FORMAT_HTML,
	FORMAT_COUNT,
};

/* In that order, from FORMAT_TEXT, and then NULL. */
extern const char *const format_names[];

enum format format__of_ending(const char *path);
