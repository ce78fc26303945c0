#include "libtrace/probe/code/binary_symbols.h"

#define MAX_STRINGS_BYTES (256 << 20)

struct named_walk {
	char *strings;
	uint64_t size;
	named_symbol_visitor *visit;
	void *context;
};

static void visit_named(void *context, const struct elf_symbol *symbol)
{
	struct named_walk *walk = context;

	if (symbol->section != SHN_UNDEF && symbol->name_offset < walk->size)
		walk->visit(walk->context, symbol, walk->strings + symbol->name_offset);
}

bool binary_symbols__walk(const struct elf_file *elf, uint32_t type, named_symbol_visitor *visit,
			  void *context)
{
	struct elf_symbols symbols;

	if (!elf || !elf_symbols__open(&symbols, elf, type))
		return false;

	OWNED_MEM char *strings = elf_file__load_section(elf, symbols.strings, MAX_STRINGS_BYTES);
	struct named_walk walk = { strings, symbols.strings->size, visit, context };

	return strings && !elf_symbols__walk(&symbols, visit_named, &walk);
}

bool binary_symbols__code_offset(const struct elf_file *elf, uint64_t address, uint64_t *ret_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_address(elf, address);

	return segment && segment->flags & PF_X &&
	       elf_file__address_to_offset(elf, address, ret_offset);
}

bool binary_symbols__read(const struct elf_file *elf, uint64_t address, void *buffer, size_t size)
{
	uint64_t offset;

	return elf_file__address_to_offset(elf, address, &offset) &&
	       !elf_file__read(elf, offset, buffer, size);
}
