#include "libtrace/runtime/exports.h"

#include <string.h>

#include "libtrace/elf/elf_symbols.h"

#define MAX_STRINGS_BYTES (16 << 20)

struct search {
	const char *strings;
	size_t strings_size;
	struct export *wanted;
	size_t count;
};

static void consider(void *context, const struct elf_symbol *symbol)
{
	const struct search *search = context;

	if (symbol->section == SHN_UNDEF || symbol->name_offset >= search->strings_size)
		return;
	for (struct export *each = search->wanted; each < search->wanted + search->count; each++) {
		if (strcmp(each->name, search->strings + symbol->name_offset) == 0) {
			each->address = symbol->address;
			each->size = symbol->size;
		}
	}
}

static void search_table(const struct elf_file *elf, uint32_t type, struct export *wanted,
			 size_t count)
{
	struct elf_symbols symbols;

	if (!elf_symbols__open(&symbols, elf, type))
		return;

	OWNED_MEM char *strings = elf_file__load_section(elf, symbols.strings, MAX_STRINGS_BYTES);

	if (strings)
		elf_symbols__walk(
			&symbols, consider,
			&(struct search){ strings, symbols.strings->size, wanted, count });
}

void exports__find(const struct elf_file *elf, struct export *wanted, size_t count)
{
	search_table(elf, SHT_DYNSYM, wanted, count);
	/* A program that has the runtime linked in need not export it. */
	if (!wanted[0].address)
		search_table(elf, SHT_SYMTAB, wanted, count);
}

bool exports__read(const struct elf_file *elf, uint64_t address, void *out, size_t size)
{
	uint64_t offset;

	return elf_file__address_to_offset(elf, address, &offset) &&
	       !elf_file__read(elf, offset, out, size);
}
