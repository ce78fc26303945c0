/* Matches names against a pattern and, when none fits, finds the nearest. */
#pragma once

#include <regex.h>
#include <stdbool.h>
#include <stddef.h>

#define MAX_SUGGESTIONS 3

struct matcher {
	const char *pattern;
	bool has_regex;
	regex_t regex;
	/* Set it and offer the names again: each is then weighed as a suggestion. */
	bool is_suggesting;
	struct {
		char *name;
		size_t distance;
	} nearest[MAX_SUGGESTIONS];
};

/*
 * As in BCC, a regular expression must match at a name's start. Otherwise the whole name must
 * match, '*' stands for anything, and other regex characters keep their meaning. A name also
 * matches itself. Reports its failure. The pattern is borrowed.
 */
int matcher__init(struct matcher *matcher, const char *pattern, bool is_regex);
void matcher__done(struct matcher *matcher);
#define OWNED_MATCHER __attribute__((cleanup(matcher__done)))

/* Whether the pattern can match only itself. */
bool matcher__is_exact(const struct matcher *matcher);
bool matcher__test(struct matcher *matcher, const char *name);
/* Such as "a, b or c", for the caller to free; NULL if no name came near. */
char *matcher__suggestions(const struct matcher *matcher);
