#include "libtrace/base/text.h"

#include <string.h>

size_t text__decode(const char *text, uint32_t *ret_character)
{
	static const uint32_t smallest[] = { 0, 1, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;

	if ((bytes[0] & 0xc0) == 0x80 || bytes[0] >= 0xf8)
		return 0;

	uint32_t character = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		character = character << 6 | (bytes[i] & 0x3f);
	}
	if (character < smallest[length] || character > 0x10ffff ||
	    (character >= 0xd800 && character <= 0xdfff))
		return 0;
	*ret_character = character;
	return length;
}

bool text__is_printable(uint32_t character)
{
	return character >= 0x20 && (character < 0x7f || character > 0x9f) && character != 0x2028 &&
	       character != 0x2029;
}

void text__make_printable(char *text)
{
	while (*text) {
		uint32_t character;
		size_t length = text__decode(text, &character);

		if (length && text__is_printable(character))
			text += length;
		else
			*text++ = '?';
	}
}

bool text__starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text__ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
