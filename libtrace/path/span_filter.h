/*
 * --focus and --ignore, for whole spans. Nearly every path touches a thread or a frame for a
 * moment, so what counts is how much of the span's time lies under a match.
 */
#pragma once

#include "libtrace/path/span.h"

/* All zeroes is a fresh one. */
struct span_filter {
	uint64_t whole_ns, unfocused_ns, ignored_ns;
};

/* Counts the span as `weight_ns`. */
bool span_filter__keeps(struct span_filter *filter, const struct stack_style *style,
			const struct span *span, uint64_t weight_ns);
/* Such as "12.50% by --focus", or NULL with neither option. The caller frees it. */
char *span_filter__describe(const struct span_filter *filter, const struct stack_style *style);
