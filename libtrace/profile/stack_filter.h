/* Keeps or drops whole stacks by their frames, in a profile or in a graph of saved files. */
#pragma once

#include "libtrace/cli/word_list.h"

struct stack_filter {
	struct word_list focus, ignore;
	bool ignores_idle;
};

#define OPTS_STACK_FILTER(filter)                                                                  \
	CLI_OPTION(0, "focus", "PATTERN", word_list__add, &(filter)->focus,                        \
		   "keep only stacks with such a frame or thread, as in '*lock*'"),                \
		CLI_OPTION(0, "ignore", "PATTERN", word_list__add, &(filter)->ignore,              \
			   "drop stacks with one; both may be repeated")
#define OPT_IGNORE_IDLE(filter)                                                                    \
	CLI_FLAG(0, "ignore-idle", &(filter)->ignores_idle,                                        \
		 "drop waits for work: epoll, accept and known pools")

static inline bool stack_filter__is_set(const struct stack_filter *filter)
{
	return filter->focus.words.count || filter->ignore.words.count || filter->ignores_idle;
}

struct flame_graph;
struct stack_profile;
struct stack_style;

/*
 * Sets the profile's `kept`, which the caller frees, and `dropped`. What was lost stays.
 * Returns a text such as "12.50% by --focus", which the caller frees too.
 */
char *stack_filter__apply(struct stack_profile *profile, const struct stack_style *style);
/* The same, in place, for an unfinished graph with no moments. The graph owns the text. */
const char *stack_filter__prune(const struct stack_filter *filter, struct flame_graph *graph);
/* By node: whether its own weight is one that --ignore-idle drops. The caller frees them. */
bool *stack_filter__find_idle(const struct flame_graph *graph);
