#pragma once

#include "libtrace/elf/elf_file.h"

typedef bool relocation_test(void *context, const Elf64_Rela *relocation);

/* The first dynamic relocation that passes a test. 64-bit files only. */
bool elf_relocations__first(const struct elf_file *elf, relocation_test *test, void *context,
			    Elf64_Rela *ret_relocation);
/* The one that fills in the word at a link-time address. */
bool elf_relocations__find(const struct elf_file *elf, uint64_t address,
			   Elf64_Rela *ret_relocation);
/* The pointer at a link-time address, or 0. Some linkers leave its value to its relocation. */
uint64_t elf_relocations__pointer(const struct elf_file *elf, uint64_t address);
