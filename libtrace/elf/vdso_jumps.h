#pragma once

#include "libtrace/elf/elf_file.h"

/*
 * On many kernels an exported function of the vDSO, such as clock_gettime, is one jump to code
 * that has no symbol. Finds the function that jumps to an address. Reads the whole symbol table.
 */
bool vdso_jumps__find(const struct elf_file *elf, uint64_t target, uint64_t *ret_function);
