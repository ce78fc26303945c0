/* What the finders of user probes need of a file's symbols and code. */
#pragma once

#include "libtrace/elf/elf_symbols.h"

typedef void named_symbol_visitor(void *context, const struct elf_symbol *symbol, const char *name);

/* Visits the defined symbols. Returns whether the file, which may be NULL, has such a table. */
bool binary_symbols__walk(const struct elf_file *elf, uint32_t type, named_symbol_visitor *visit,
			  void *context);

/* False outside code, where a breakpoint would corrupt the program's data. */
bool binary_symbols__code_offset(const struct elf_file *elf, uint64_t address,
				 uint64_t *ret_offset);
/* The bytes at a link-time address. */
bool binary_symbols__read(const struct elf_file *elf, uint64_t address, void *buffer, size_t size);
