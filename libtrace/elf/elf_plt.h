/* The stubs through which code calls into other files. They have no symbols of their own. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct plt_stub {
	uint64_t start;
	char *name;	   /* of the function that it leads to, for the caller to free; or NULL */
	uint64_t resolver; /* with no name: the address of the IFUNC that chooses the function */
};

/* The stub that holds a link-time address, on x86-64 and arm64. */
bool elf_plt__find(const struct elf_file *elf, uint64_t address, struct plt_stub *ret_stub);
