#include <assert.h>

#include "libtrace/base/owned.h"
#include "libtrace/sys/kallsyms.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_FILE FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
	struct kallsyms_match listed, found;
	struct kallsyms table = {};

	if (!file)
		return 0;
	kallsyms__parse(&table, file, NULL);
	for (size_t position = 0; kallsyms__next(&table, "", &position, &listed);) {
		assert(listed.name[0] && listed.start <= listed.end);
		if (kallsyms__at(&table, listed.end, &found))
			assert(found.end > listed.end);
	}
	kallsyms__done(&table);
	return 0;
}
