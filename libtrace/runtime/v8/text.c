#include "libtrace/runtime/v8/text.h"

#include <stdio.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/base/utf8.h"
#include "libtrace/runtime/job_memory.h"

#include "bpf/abi/runtime/v8_name.h"

#define PACKAGES "/node_modules/"

static uint32_t unit_at(const uint8_t *bytes, size_t size)
{
	return bytes[0] | (size == 2 ? bytes[1] << 8 : 0);
}

/* From Latin-1 or UTF-16. */
static char *decode_piece(const uint8_t *bytes, size_t size, size_t unit, char *out)
{
	for (size_t at = 0; at + unit <= size; at += unit) {
		uint32_t character = unit_at(bytes + at, unit);

		if (character >> 10 == 0xd800 >> 10 && at + 2 * unit <= size &&
		    unit_at(bytes + at + unit, unit) >> 10 == 0xdc00 >> 10) {
			at += unit;
			character = 0x10000 + ((character & 0x3ff) << 10) +
				    (unit_at(bytes + at, unit) & 0x3ff);
		}
		out = utf8__put(out, character);
	}
	return out;
}

/* UTF-8 takes at most twice the bytes. */
static void decode(const void *pieces, size_t size, char *out)
{
	for (const uint8_t *at = pieces, *end = at + size; at < end;) {
		uint8_t head = *at++;
		size_t piece = MIN((size_t)(head & ~V8_PIECE_IS_WIDE), (size_t)(end - at));

		out = decode_piece(at, piece, head & V8_PIECE_IS_WIDE ? 2 : 1, out);
		at += piece;
	}
	*out = '\0';
}

/* Every package has an index.js, so one's files keep their folders, as Node's own modules do. */
static const char *shorten(const char *path)
{
	const char *package = NULL, *slash = strrchr(path, '/');

	for (const char *at = path; (at = strstr(at, PACKAGES)); at++)
		package = at + strlen(PACKAGES);
	if (package)
		return package;
	return slash && slash[1] && !text__starts_with(path, "node:") ? slash + 1 : path;
}

bool v8__format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES])
{
	char function[2 * RUNTIME_FUNCTION_BYTES + 1], path[2 * RUNTIME_SOURCE_BYTES + 1];

	decode(name->function, MIN(name->function_size, sizeof(name->function)), function);
	decode(name->source, MIN(name->source_size, sizeof(name->source)), path);

	const char *file = shorten(path);
	int size =
		snprintf(text, RUNTIME_TEXT_BYTES, "%s%s", function[0] ? function : "(anonymous)",
			 name->flags & V8_FUNCTION_IS_CUT ? "..." : "");

	if (file[0])
		snprintf(text + size, RUNTIME_TEXT_BYTES - size, " (%s%s)",
			 file == path && name->flags & V8_SOURCE_IS_CUT ? "..." : "", file);
	return true;
}
