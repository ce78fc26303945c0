#include <assert.h>

#include "libtrace/elf/gopclntab.h"
#include "tests/unit/go_image.h"

static void check_range(void *context, uint64_t start, uint64_t end, int32_t sp_delta)
{
	const struct go_function *function = context;

	assert(function->start <= start && start < end && end <= function->end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *elf = go_image__new(data, size);
	OWNED(gopclntab) *table = gopclntab__open(elf);
	struct go_function function;

	for (uint64_t offset = 0; table && offset < 0x100; offset += 0x18) {
		if (gopclntab__find(table, GO_IMAGE_TEXT + offset, &function)) {
			free(gopclntab__name(table, &function));
			gopclntab__walk_sp(table, &function, check_range, &function);
		}
	}
	return 0;
}
