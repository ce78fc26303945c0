#include "libtrace/runtime/name_text.h"

#include <stdio.h>
#include <string.h>

#include "libtrace/base/macros.h"

/* The arguments of "%.*s". */
#define PART(name, part)                                                                           \
	(int)MIN((name)->part##_size, sizeof((name)->part)), (const char *)(name)->part
#define DOTS_IF_CUT(name, part) ((name)->part##_size > sizeof((name)->part) ? "..." : "")

void runtime_name__format(const struct runtime_name *name, const char *separator,
			  char text[RUNTIME_TEXT_BYTES])
{
	char path[RUNTIME_SOURCE_BYTES + 1];
	int size = snprintf(text, RUNTIME_TEXT_BYTES, "%s%.*s%.8s%.*s%s", DOTS_IF_CUT(name, scope),
			    PART(name, scope), name->scope_size ? separator : "",
			    PART(name, function), DOTS_IF_CUT(name, function));

	snprintf(path, sizeof(path), "%.*s", PART(name, source));

	const char *slash = strrchr(path, '/');

	if (path[0])
		snprintf(text + size, RUNTIME_TEXT_BYTES - size, " (%s%s)",
			 slash ? "" : DOTS_IF_CUT(name, source), slash ? slash + 1 : path);
}

/* Both parts may have parentheses of their own. */
const char *name_text__split(char *text)
{
	size_t size = strlen(text);
	int depth = 0;

	if (!size || text[size - 1] != ')')
		return NULL;
	for (size_t at = size - 1; at > 0; at--) {
		depth += (text[at] == ')') - (text[at] == '(');
		if (!depth && text[at] == '(' && text[at - 1] == ' ') {
			text[at - 1] = text[size - 1] = '\0';
			return text + at + 1;
		}
	}
	return NULL;
}
