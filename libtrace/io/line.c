#include "libtrace/io/line.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void line_tally__skip(struct line_tally *tally, const char *reason, ...)
{
	va_list arguments;

	if (tally->skipped++)
		return;
	tally->first_skipped = tally->last;
	va_start(arguments, reason);
	vsnprintf(tally->first_reason, sizeof(tally->first_reason), reason, arguments);
	va_end(arguments);
}

void line_tally__pass_over(struct line_tally *tally, const char *tool)
{
	if (!tally->foreign++)
		snprintf(tally->first_foreign_tool, sizeof(tally->first_foreign_tool), "%s", tool);
}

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

int line__read_all(FILE *in, size_t max_bytes, struct line_tally *tally,
		   int (*use)(void *context, char *line), void *context)
{
	OWNED_MEM char *line = mem__resize(NULL, max_bytes + 1, 1);

	for (;;) {
		int result = read_line(in, line, max_bytes);

		if (!result)
			return 0;
		tally->last++;
		if (result < 0)
			return result;
		if (tally->last == 1 && is_encoded(line))
			return -EILSEQ;
		result = use(context, line);
		if (result)
			return result;
	}
}

char *line__skip_padding(char *text)
{
	for (;; text += strlen(BYTE_ORDER_MARK)) {
		text += strspn(text, " \t");
		if (!text__starts_with(text, BYTE_ORDER_MARK))
			return text;
	}
}
