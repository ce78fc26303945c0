/* Finds a runtime's functions and variables by name. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct export
{
	const char *name;
	uint64_t address, size; /* stay 0 if the file does not define it */
};

void exports__find(const struct elf_file *elf, struct export *wanted, size_t count);
/* Whether .dynsym defines the name. With a GNU hash table, that takes a few small reads. */
bool exports__has(const struct elf_file *elf, const char *name);
