/* Finds a runtime's functions and variables by name. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct export
{
	const char *name;
	uint64_t address, size; /* stay 0 if the file does not define it */
};

void exports__find(const struct elf_file *elf, struct export *wanted, size_t count);
/* Reads the value that the file gives to the bytes at a link-time address. */
bool exports__read(const struct elf_file *elf, uint64_t address, void *out, size_t size);
