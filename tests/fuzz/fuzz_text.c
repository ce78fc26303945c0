/* Names and option values: whatever the bytes, only printable UTF-8 comes out. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_MEM char *text = mem__alloc(size + 1, 1);
	uint64_t ns;
	int64_t number;

	memcpy(text, data, size);
	parse__i64(text, &number);
	parse__duration_ns(text, &ns);

	text__make_printable(text);
	for (const char *at = text; *at;) {
		uint32_t character;
		size_t length = text__decode(at, &character);

		assert(length && text__is_printable(character));
		at += length;
	}
	return 0;
}
