/* The functions of one ELF symbol table, by address: 16 bytes each. Names stay in the file. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct symbol_table;

/* Never NULL, but empty if the file, which may be NULL, has no sound table of that SHT_* type. */
struct symbol_table *symbol_table__load(const struct elf_file *elf, uint32_t type);
void symbol_table__free(struct symbol_table *table);
DEFINE_OWNED(symbol_table, symbol_table__free)

bool symbol_table__is_empty(const struct symbol_table *table);

/*
 * The name of the innermost function whose size covers the address, for the caller to free, or
 * NULL. Among aliases it is the one that a programmer would call: read, not __libc_read.
 */
char *symbol_table__find(const struct symbol_table *table, uint64_t address, uint64_t *ret_start);

/* The same for the last symbol at or before the address in its section, if that has no size. */
char *symbol_table__find_label(const struct symbol_table *table, uint64_t address,
			       uint64_t *ret_start);
