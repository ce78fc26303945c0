#pragma once

#include "libtrace/elf/elf_file.h"

/* The dynamic relocation that fills in the word at a link-time address. 64-bit files only. */
bool elf_relocations__find(const struct elf_file *elf, uint64_t address,
			   Elf64_Rela *ret_relocation);
/* The pointer at a link-time address, or 0. Some linkers leave its value to its relocation. */
uint64_t elf_relocations__pointer(const struct elf_file *elf, uint64_t address);
