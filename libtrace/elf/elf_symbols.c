#include "libtrace/elf/elf_symbols.h"

#include "libtrace/base/macros.h"

#define MAX_SYMBOLS (8 << 20)
#define BATCH_SYMBOLS 1024

union batch {
	Elf32_Sym narrow[BATCH_SYMBOLS];
	Elf64_Sym wide[BATCH_SYMBOLS];
};

#define SYMBOL_FROM(raw)                                                                           \
	((struct elf_symbol){ .address = (raw).st_value,                                           \
			      .size = (raw).st_size,                                               \
			      .name_offset = (raw).st_name,                                        \
			      .section = (raw).st_shndx,                                           \
			      .type = ELF64_ST_TYPE((raw).st_info),                                \
			      .binding = ELF64_ST_BIND((raw).st_info) })

static size_t symbol_size(const struct elf_file *elf)
{
	return elf_file__is_64_bit(elf) ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

bool elf_symbols__open(struct elf_symbols *symbols, const struct elf_file *elf, uint32_t type)
{
	const struct elf_section *table = elf_file__section_of_type(elf, type);
	const struct elf_section *strings = table ? elf_file__section(elf, table->link) : NULL;

	if (!strings || strings->type != SHT_STRTAB ||
	    ((table->flags | strings->flags) & SHF_COMPRESSED) ||
	    table->size / symbol_size(elf) > MAX_SYMBOLS)
		return false;
	*symbols = (struct elf_symbols){ elf, table, strings, table->size / symbol_size(elf) };
	return true;
}

static int read_batch(const struct elf_symbols *symbols, size_t first, size_t count,
		      union batch *batch)
{
	size_t size = symbol_size(symbols->elf);

	return elf_file__read(symbols->elf, symbols->table->offset + first * size, batch,
			      count * size);
}

static struct elf_symbol decode(const struct elf_symbols *symbols, const union batch *batch,
				size_t index)
{
	if (elf_file__is_64_bit(symbols->elf))
		return SYMBOL_FROM(batch->wide[index]);
	return SYMBOL_FROM(batch->narrow[index]);
}

int elf_symbols__walk(const struct elf_symbols *symbols, elf_symbol_visitor *visit, void *context)
{
	union batch batch;

	for (size_t done = 0; done < symbols->count; done += BATCH_SYMBOLS) {
		size_t count = MIN(symbols->count - done, BATCH_SYMBOLS);
		int err = read_batch(symbols, done, count, &batch);

		if (err)
			return err;
		for (size_t i = 0; i < count; i++) {
			struct elf_symbol symbol = decode(symbols, &batch, i);

			visit(context, &symbol);
		}
	}
	return 0;
}

bool elf_symbols__get(const struct elf_symbols *symbols, size_t index,
		      struct elf_symbol *ret_symbol)
{
	union batch batch;

	if (index >= symbols->count || read_batch(symbols, index, 1, &batch))
		return false;
	*ret_symbol = decode(symbols, &batch, 0);
	return true;
}

char *elf_symbols__name(const struct elf_symbols *symbols, uint32_t name_offset)
{
	const struct elf_section *strings = symbols->strings;

	if (name_offset >= strings->size)
		return NULL;
	return elf_file__load_string(symbols->elf, strings->offset + name_offset,
				     strings->size - name_offset);
}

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

bool elf_symbols__walk_named(const struct elf_file *elf, uint32_t type, size_t max_name_bytes,
			     named_symbol_visitor *visit, void *context)
{
	struct elf_symbols symbols;

	if (!elf || !elf_symbols__open(&symbols, elf, type))
		return false;

	OWNED_MEM char *strings = elf_file__load_section(elf, symbols.strings, max_name_bytes);
	struct named_walk walk = { strings, symbols.strings->size, visit, context };

	return strings && !elf_symbols__walk(&symbols, visit_named, &walk);
}
