#include "libtrace/base/utf8.h"

char *utf8__put(char *out, uint32_t character)
{
	if (!character || character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
		character = '?';

	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	*out++ = (char)((more ? 0xff80 >> more : 0) | character >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
	return out;
}
