#include "libtrace/input/line.h"

#include <errno.h>
#include <stdbool.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

static int read_line(FILE *in, char *line, size_t max_bytes)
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

static bool is_encoded(const char *first_line)
{
	return text__starts_with(first_line, "\xff\xfe") ||
	       text__starts_with(first_line, "\xfe\xff") ||
	       text__starts_with(first_line, "\x1f\x8b");
}

int line__read_all(FILE *in, size_t max_bytes, size_t *number,
		   int (*use)(void *context, char *line), void *context)
{
	OWNED_MEM char *line = mem__resize(NULL, max_bytes + 1, 1);

	for (;;) {
		int result = read_line(in, line, max_bytes);

		if (!result)
			return 0;
		++*number;
		if (result < 0)
			return result;
		if (*number == 1 && is_encoded(line))
			return -EILSEQ;
		result = use(context, line);
		if (result)
			return result;
	}
}
