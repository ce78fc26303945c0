/* The tables in which a running HotSpot JVM describes its own types. Use under guard__call(). */
#pragma once

#include "libtrace/runtime/runtime.h"

struct vm_fact {
	const char *type;
	const char *field; /* NULL asks for the type's size */
	uint64_t value;	   /* a field's offset, or a static one's address */
	bool found;
};

/* Notes in the build where a file keeps the tables. False if it has none. */
bool vm_structs__locate(const struct elf_file *elf, struct runtime_build *build);
void vm_structs__read(struct peek *peek, const struct runtime_build *build, uint64_t globals,
		      struct vm_fact *facts, size_t count);
