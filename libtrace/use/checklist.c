#include "libtrace/use/checklist.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

void checklist__done(struct checklist *list)
{
	VEC_FOR_EACH(&list->resources, resource) {
		VEC_DONE(&resource->figures);
		VEC_DONE(&resource->messages);
	}
	VEC_DONE(&list->resources);
	pool__done(&list->strings);
}

struct resource *checklist__add(struct checklist *list, const char *kind, const char *name)
{
	struct resource added = { .kind = kind,
				  .name = name ? pool__string(&list->strings, name) : NULL };

	VEC_PUSH(&list->resources, added);
	return &list->resources.items[list->resources.count - 1];
}

void resource__add(struct resource *resource, struct figure figure)
{
	if (figure.is_left_out)
		figure.value = NAN;
	if (figure.is_left_out || !isnan(figure.value))
		figure.unknown = NULL;
	else if (!figure.unknown)
		figure.unknown = "no counter, or it was reset";
	VEC_PUSH(&resource->figures, figure);
}

bool figure__is_flagged(const struct figure *figure)
{
	return figure->flag_from > 0 && figure->value >= figure->flag_from;
}

bool resource__is_flagged(const struct resource *resource)
{
	VEC_FOR_EACH(&resource->figures, figure) {
		if (figure__is_flagged(figure))
			return true;
	}
	return false;
}

const char *checklist__printf(struct checklist *list, const char *format, ...)
{
	OWNED_MEM char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	return pool__string(&list->strings, text ?: "");
}

const char *checklist__command(struct checklist *list, const char *start, const char *word,
			       const char *end)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-@:";
	const char *quote = word[strspn(word, plain)] ? "'" : "";
	OWNED_MEM char *escaped = mem__alloc(strlen(word) + 1, sizeof("'\\''"));

	for (char *to = escaped; *word; word++)
		to = *word == '\'' ? stpcpy(to, "'\\''") : mempcpy(to, word, 1);
	return checklist__printf(list, "%s%s%s%s%s", start, quote, escaped, quote, end);
}
