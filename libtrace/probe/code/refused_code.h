/*
 * The instructions on which x86's uprobes allow no probe. One of them spoils a whole link, and it
 * takes a second to find it by asking the kernel.
 */
#pragma once

#include "libtrace/elf/elf_file.h"

/* By offset in the file. False where only the kernel can say. */
bool refused_code__is_at(const struct elf_file *elf, uint64_t offset);
