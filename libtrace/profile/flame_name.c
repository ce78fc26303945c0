#include "libtrace/profile/flame_name.h"

#include <ctype.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/markup.h"

#define ELLIPSIS "…"

static bool is_in_word(char character)
{
	return isalnum((unsigned char)character) || character & 0x80 ||
	       (character && strchr("_$~", character));
}

/* A compiler's clones and a library's ending follow a dot too. */
static bool is_method(const char *text)
{
	static const char *const endings[] = { "constprop", "isra", "part",	"cold",
					       "llvm",	    "so",   "lto_priv", "localalias" };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (text__starts_with(text, endings[i]) && !is_in_word(text[strlen(endings[i])]))
			return false;
	return (is_in_word(*text) && !isdigit((unsigned char)*text)) ||
	       text__starts_with(text, "<init>") || text__starts_with(text, "<clinit>");
}

/* An operator's brackets do not nest. */
static size_t method_length(const char *text)
{
	size_t length = 1;

	if (text__starts_with(text, "operator()"))
		return strlen("operator()");
	if (text[0] == '<')
		return strcspn(text, ">") + 1;
	while (is_in_word(text[length]))
		length++;
	if (length == strlen("operator") && text__starts_with(text, "operator"))
		length += strspn(text + length, "<>=!+-*/%&|^[]");
	return length;
}

struct name_span flame_name__method(const struct flame_label *label)
{
	const char *name = label->name;
	struct name_span method = { 0, strlen(name) };
	bool is_past_blank = false; /* a file's name may follow, with its dots and slashes */
	size_t depth = 0;

	for (size_t at = 0; label->kind < FLAME_MARKER && name[at];) {
		const char *rest = name + at;
		size_t joint = text__starts_with(rest, "::") || text__starts_with(rest, "->")
				       ? 2
				       : !is_past_blank && strchr(".#\\", *rest);

		if (joint && !depth && is_method(rest + joint)) {
			method.start = at + joint;
			at = method.end = method.start + method_length(rest + joint);
			continue;
		}
		is_past_blank |= *rest == ' ' && !depth;
		if (strchr("<([{", *rest))
			depth++;
		else if (depth && strchr(">)]}", *rest))
			depth--;
		at += joint ?: 1;
	}
	return method;
}

void flame_name__write_fitted(FILE *out, const struct flame_label *label, size_t columns)
{
	struct name_span method = flame_name__method(label);
	bool has_tail = label->name[method.end];
	OWNED_MEM char *head = mem__printf("%.*s", (int)method.end, label->name);

	if (markup__columns(label->name) <= columns || markup__columns(head) < columns) {
		markup__fitted(out, label->name, columns);
	} else if (markup__columns(head + method.start) + 1 + has_tail > columns) {
		markup__fitted(out, head + method.start, columns);
	} else {
		fputs(ELLIPSIS, out);
		markup__text(out, markup__last_columns(head, columns - 1 - has_tail));
		fputs(has_tail ? ELLIPSIS : "", out);
	}
}
