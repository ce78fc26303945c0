/* A metrics file that is accepted can be added to, and is then still accepted. */
// seeds: tests/samples/metrics-1.prom
#include <assert.h>

#include "libtrace/base/owned.h"
#include "libtrace/io/prom_parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_PROM struct prom parsed = {};
	OWNED_PROM struct prom doubled = {};
	OWNED_PROM struct prom again = {};
	OWNED_MEM char *text = NULL;
	size_t line, text_size;

	if (prom__parse(&parsed, (const char *)data, size, &line))
		return 0;

	int err = prom__merge(&doubled, &parsed);
	FILE *out = open_memstream(&text, &text_size);

	err = err ?: prom__merge(&doubled, &parsed);
	prom__write(&doubled, out);
	fclose(out);
	err = err ?: prom__parse(&again, text, text_size, &line);
	assert(!err);
	return 0;
}
