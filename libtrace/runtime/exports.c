#include "libtrace/runtime/exports.h"

#include <string.h>

#include "libtrace/elf/elf_symbols.h"

#define MAX_STRINGS_BYTES (16 << 20)

struct search {
	struct export *wanted;
	size_t count;
};

static void consider(void *context, const struct elf_symbol *symbol, const char *name)
{
	const struct search *search = context;

	for (struct export *each = search->wanted; each < search->wanted + search->count; each++) {
		if (strcmp(each->name, name) == 0) {
			each->address = symbol->address;
			each->size = symbol->size;
		}
	}
}

void exports__find(const struct elf_file *elf, struct export *wanted, size_t count)
{
	struct search search = { wanted, count };

	elf_symbols__walk_named(elf, SHT_DYNSYM, MAX_STRINGS_BYTES, consider, &search);
	/* A program that has the runtime linked in need not export it. */
	if (!wanted[0].address)
		elf_symbols__walk_named(elf, SHT_SYMTAB, MAX_STRINGS_BYTES, consider, &search);
}
