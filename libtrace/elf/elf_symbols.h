/* Reads .symtab or .dynsym in place, a batch at a time. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct elf_symbol {
	uint64_t address, size;
	uint32_t name_offset;  /* in the strings section */
	uint16_t section;      /* an index, or SHN_* */
	uint8_t type, binding; /* STT_*, STB_* */
};

struct elf_symbols {
	const struct elf_file *elf;
	const struct elf_section *table, *strings;
	size_t count;
};

/* The type is SHT_SYMTAB or SHT_DYNSYM. False if there is no such table, or it is absurdly big. */
bool elf_symbols__open(struct elf_symbols *symbols, const struct elf_file *elf, uint32_t type);

typedef void elf_symbol_visitor(void *context, const struct elf_symbol *symbol);

/* Visits every symbol, in the table's order. Returns 0 or a negative errno. */
int elf_symbols__walk(const struct elf_symbols *symbols, elf_symbol_visitor *visit, void *context);
bool elf_symbols__get(const struct elf_symbols *symbols, size_t index,
		      struct elf_symbol *ret_symbol);

/* For the caller to free, or NULL. It may end in a version, such as "@@GLIBC_2.14". */
char *elf_symbols__name(const struct elf_symbols *symbols, uint32_t name_offset);

typedef void named_symbol_visitor(void *context, const struct elf_symbol *symbol, const char *name);

/*
 * Visits the defined symbols, with all of their names in memory. False if the file, which may be
 * NULL, has no such table, or if the names take more than that.
 */
bool elf_symbols__walk_named(const struct elf_file *elf, uint32_t type, size_t max_name_bytes,
			     named_symbol_visitor *visit, void *context);
