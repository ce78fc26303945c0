#pragma once

enum format {
	FORMAT_DEFAULT, /* not chosen on the command line */
	FORMAT_TEXT,
	FORMAT_FOLDED,
	FORMAT_JSON,
	FORMAT_PROMETHEUS,
	FORMAT_PPROF,
	FORMAT_SVG,
	FORMAT_HTML,
};

#define FORMAT_BIT(format) (1U << (format))
