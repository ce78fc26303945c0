/* Probes, values and conditions: a mistake always has a message, and a position within the text. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/probe/values/syntax.h"

static void check_error(const struct syntax_error *error, const char *text)
{
	assert(error->message && error->position <= strlen(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_MEM char *text = mem__alloc(size + 1, 1);
	OWNED_SPEC struct probe_spec spec = {};
	struct syntax_error error = {};
	struct value_ref ref;
	struct where where;

	memcpy(text, data, size);
	if (probe_spec__parse(text, &spec, &error))
		assert(*spec.pattern && (spec.binary != NULL) == (spec.kind == PROBE_USER ||
								  spec.kind == PROBE_USDT));
	else
		check_error(&error, text);
	if (!value_ref__parse(text, &ref, &error))
		check_error(&error, text);
	if (!where__parse(text, &where, &error)) {
		check_error(&error, text);
		return 0;
	}
	assert(where.count >= 1 && where.count <= PROBE_MAX_TESTS);
	for (size_t i = 0; i < where.count; i++) {
		const struct comparison *comparison = &where.comparisons[i];

		assert(comparison->test.orders && comparison->value.name[0]);
		assert(strlen((const char *)comparison->test.text) < PROBE_TEST_TEXT_SIZE - 1);
	}
	return 0;
}
