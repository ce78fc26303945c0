/* Writes what a stack tool measured, in any of its formats. */
#pragma once

#include <stdio.h>

#include "libtrace/io/format.h"
#include "libtrace/profile/stack_profile.h"

#define STACK_OUTPUT_FORMATS                                                                       \
	(FORMAT_BIT(FORMAT_TEXT) | FORMAT_BIT(FORMAT_FOLDED) | FORMAT_BIT(FORMAT_JSON) |           \
	 FORMAT_BIT(FORMAT_PPROF) | FORMAT_BIT(FORMAT_SVG) | FORMAT_BIT(FORMAT_HTML))
#define STACK_OUTPUT_FORMAT_NAMES "text, folded, json, pprof, svg or html"

/* Reports its own failure. Write errors stay in the stream, for whoever flushes it. */
int stack_output__write(const struct stack_profile *profile, const struct stack_style *style,
			enum format format, FILE *out);
