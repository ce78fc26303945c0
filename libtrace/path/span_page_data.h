/* The parts of whyslow's page that are JSON. viewer/waterfall.js describes them. */
#pragma once

#include "libtrace/io/json.h"
#include "libtrace/path/cause_words.h"

/* Frees the list. */
void span_page_data__write_causes(struct json *json, struct cause_list list);
/* One Span, which needs nothing outside itself. It has at most `limit` pieces, the longest. */
void span_page_data__write_span(struct json *json, const struct span *span, uint64_t number,
				size_t limit, bool is_command);
