#pragma once

#include "libtrace/elf/elf_file.h"

/* The xz-compressed ELF file in .gnu_debugdata, with the symbols that .dynsym lacks; or NULL. */
struct elf_file *mini_debug_info__open(const struct elf_file *elf);
