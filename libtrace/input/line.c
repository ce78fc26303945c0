#include "libtrace/input/line.h"

#include <errno.h>

#include "libtrace/base/text.h"

int line__read(FILE *in, char *line, size_t max_bytes)
{
	size_t length = 0;
	int byte;

	while ((byte = getc_unlocked(in)) != EOF && byte != '\n' && byte != '\r') {
		if (length == max_bytes)
			return -E2BIG;
		line[length++] = (char)(byte ?: ' ');
	}
	line[length] = '\0';
	if (byte == '\r' && (byte = getc_unlocked(in)) != '\n')
		ungetc(byte, in);
	if (ferror(in))
		return errno ? -errno : -EIO;
	return length || !feof(in);
}

bool line__is_encoded(const char *first_line)
{
	return text__starts_with(first_line, "\xff\xfe") ||
	       text__starts_with(first_line, "\xfe\xff") ||
	       text__starts_with(first_line, "\x1f\x8b");
}
