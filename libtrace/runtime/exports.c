#include "libtrace/runtime/exports.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_symbols.h"

#define MAX_STRINGS_BYTES (16 << 20)
#define MAX_BUCKET_SYMBOLS 256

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

static bool is_defined_as(const struct elf_file *elf, size_t index, const char *name)
{
	struct elf_symbols symbols;
	struct elf_symbol symbol;

	if (!elf_symbols__open(&symbols, elf, SHT_DYNSYM) ||
	    !elf_symbols__get(&symbols, index, &symbol) || symbol.section == SHN_UNDEF)
		return false;

	OWNED_MEM char *found = elf_symbols__name(&symbols, symbol.name_offset);

	return found && strcmp(found, name) == 0;
}

static bool is_in_hash_table(const struct elf_file *elf, uint64_t offset, const char *name)
{
	struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
	} head;
	uint32_t hash = 5381, index, entry = 0;

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	if (elf_file__read(elf, offset, &head, sizeof(head)) || !head.buckets)
		return false;

	uint64_t buckets = offset + sizeof(head) + head.filter_words * sizeof(uint64_t);
	uint64_t hashes = buckets + head.buckets * sizeof(index);

	if (elf_file__read(elf, buckets + hash % head.buckets * sizeof(index), &index,
			   sizeof(index)) ||
	    index < head.first_symbol)
		return false;
	/* The low bit marks a bucket's last entry. */
	for (int i = 0; i < MAX_BUCKET_SYMBOLS && !(entry & 1); i++, index++) {
		if (elf_file__read(elf, hashes + (index - head.first_symbol) * sizeof(entry),
				   &entry, sizeof(entry)))
			return false;
		if ((entry | 1) == (hash | 1) && is_defined_as(elf, index, name))
			return true;
	}
	return false;
}

bool exports__has(const struct elf_file *elf, const char *name)
{
	const struct elf_section *table = elf_file__section_of_type(elf, SHT_GNU_HASH);
	struct export wanted = { .name = name };

	if (table && elf_file__is_64_bit(elf))
		return is_in_hash_table(elf, table->offset, name);
	elf_symbols__walk_named(elf, SHT_DYNSYM, MAX_STRINGS_BYTES, consider,
				&(struct search){ &wanted, 1 });
	return wanted.address;
}
