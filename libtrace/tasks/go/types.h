/* Go's descriptors of its types, which survive stripping because reflection needs them. */
#pragma once

#include "libtrace/elf/elf_file.h"

struct go_field {
	const char *name;
	uint32_t size; /* that it must have, or 0 for any */
	uint32_t offset;
	uint64_t type; /* stays 0 if the struct has no such field */
};

/* Whether a struct of that name, such as "runtime.g", is described there. */
bool go_type__is_struct(const struct elf_file *elf, uint64_t types, uint64_t type,
			const char *name);
/* Fills in each field. False unless the struct has them all. */
bool go_type__find_fields(const struct elf_file *elf, uint64_t type, struct go_field *fields,
			  size_t count);
