/* What the text and the page both say of causes. All of it is untrusted, and printable. */
#pragma once

#include "libtrace/path/ranking.h"

/* How many are shown. */
#define SPAN_CAUSES 4
#define SUMMARY_CAUSES 10

struct cause_words {
	uint64_t ns;
	char *who;	   /* such as "web/185" */
	const char *state; /* NULL for "the rest", which has no other words */
	char *stack;
	VEC(char *) notes;
};

/* Without a stack or a chain. */
struct cause_words cause_words__of_piece(const struct piece *piece);
void cause_words__done(struct cause_words *words);

struct cause_list {
	VEC(struct cause_words) lines; /* the heaviest first; the light ones are "the rest" */
	uint64_t total_ns;
};

struct cause_list cause_list__of(const struct causes *causes, size_t limit, bool by_process);
struct cause_list cause_list__of_span(const struct span *span, bool is_command);
void cause_list__done(struct cause_list *list);
