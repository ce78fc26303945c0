#include "libtrace/probe/points/matcher.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/cli/cli.h"

#define MAX_COMPARED_BYTES 128

static char *whole_name_regex(const char *pattern)
{
	char *regex = mem__alloc(strlen(pattern) + 3, 2), *end = stpcpy(regex, "^(");

	for (; *pattern; pattern++) {
		if (*pattern == '*')
			*end++ = '.';
		*end++ = *pattern;
	}
	stpcpy(end, ")$");
	return regex;
}

int matcher__init(struct matcher *matcher, const char *pattern, bool is_regex)
{
	*matcher = (struct matcher){ .pattern = pattern };
	if (!is_regex && !strpbrk(pattern, "[]()|+?{}^$\\"))
		return 0;

	OWNED_MEM char *regex =
		is_regex ? mem__printf("^(%s)", pattern) : whole_name_regex(pattern);
	int code = regcomp(&matcher->regex, regex, REG_EXTENDED | REG_NOSUB);
	char reason[96];

	matcher->has_regex = code == 0;
	/* Without -r it may be a name as it stands, such as "operator[]". */
	if (!code || !is_regex)
		return 0;
	regerror(code, &matcher->regex, reason, sizeof(reason));
	return cli__usage_error("'%s' is not a POSIX extended regular expression: %s", pattern,
				reason);
}

void matcher__done(struct matcher *matcher)
{
	if (matcher->has_regex)
		regfree(&matcher->regex);
	for (size_t i = 0; i < MAX_SUGGESTIONS; i++)
		free(matcher->nearest[i].name);
	*matcher = (struct matcher){};
}

bool matcher__is_exact(const struct matcher *matcher)
{
	return !matcher->has_regex && !strchr(matcher->pattern, '*');
}

/* Levenshtein's, with case ignored and '*' free to stand for anything. */
static size_t edit_distance(const char *pattern, const char *name)
{
	size_t length = strnlen(name, MAX_COMPARED_BYTES), row[MAX_COMPARED_BYTES + 1];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *pattern; pattern++) {
		size_t diagonal = row[0], step = *pattern != '*';

		row[0] += step;
		for (size_t j = 1; j <= length; j++) {
			bool differs = step && tolower((unsigned char)*pattern) !=
						       tolower((unsigned char)name[j - 1]);
			size_t best = MIN(diagonal + differs, MIN(row[j], row[j - 1]) + step);

			diagonal = row[j];
			row[j] = best;
		}
	}
	return row[length];
}

static void weigh(struct matcher *matcher, const char *name)
{
	size_t limit = 1 + strlen(matcher->pattern) / 4;
	size_t distance = edit_distance(matcher->pattern, name), place = 0;

	/* A name that holds the pattern, such as a method's with its class, comes after typos. */
	if (distance > limit && !strstr(name, matcher->pattern))
		return;
	for (; place < MAX_SUGGESTIONS && matcher->nearest[place].name; place++) {
		if (strcmp(matcher->nearest[place].name, name) == 0)
			return;
		if (distance < matcher->nearest[place].distance)
			break;
	}
	if (place == MAX_SUGGESTIONS)
		return;
	free(matcher->nearest[MAX_SUGGESTIONS - 1].name);
	for (size_t i = MAX_SUGGESTIONS - 1; i > place; i--)
		matcher->nearest[i] = matcher->nearest[i - 1];
	matcher->nearest[place].name = mem__strdup(name);
	matcher->nearest[place].distance = distance;
}

bool matcher__test(struct matcher *matcher, const char *name)
{
	if (matcher->is_suggesting) {
		weigh(matcher, name);
		return false;
	}
	if (strcmp(name, matcher->pattern) == 0)
		return true;
	if (matcher->has_regex)
		return regexec(&matcher->regex, name, 0, NULL, 0) == 0;
	return !matcher__is_exact(matcher) && fnmatch(matcher->pattern, name, FNM_NOESCAPE) == 0;
}

char *matcher__suggestions(const struct matcher *matcher)
{
	const char *first = matcher->nearest[0].name, *second = matcher->nearest[1].name;
	const char *third = matcher->nearest[2].name;

	if (third)
		return mem__printf("%s, %s or %s", first, second, third);
	if (second)
		return mem__printf("%s or %s", first, second);
	return first ? mem__strdup(first) : NULL;
}
