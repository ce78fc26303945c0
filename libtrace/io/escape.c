#include "libtrace/io/escape.h"

#include <string.h>

#include "libtrace/base/text.h"

/* The length of the character that text starts with, or 0 if it cannot be printed as it is. */
static size_t plain_length(const char *text, const char *also)
{
	uint32_t character;

	if (*text >= ' ' && *text <= '~')
		return !*also || !strchr(also, *text);

	size_t length = text__decode(text, &character);

	return length && text__is_printable(character) ? length : 0;
}

void escape__print(const char *text, const char *also, FILE *out)
{
	for (;; text++) {
		const char *start = text;

		for (size_t length; (length = plain_length(text, also));)
			text += length;
		fwrite(start, 1, text - start, out);
		if (!*text)
			return;
		if (*text == '\n' || strchr(also, *text))
			fprintf(out, "\\%c", *text == '\n' ? 'n' : *text);
		else
			fprintf(out, "\\x%02x", (unsigned char)*text);
	}
}
