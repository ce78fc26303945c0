/* Names the functions of one ELF file from every source that it has, each read when first needed.
 */
#pragma once

#include "libtrace/sym/debug_file.h"

struct function_name {
	char *text; /* for the caller to free */
	uint64_t start;
	bool demangled;
};

struct function_names;

/* Borrows both. */
struct function_names *function_names__new(const struct elf_file *elf, struct debug_file *debug);
void function_names__free(struct function_names *names);

/* The function whose known extent covers a link-time address. */
bool function_names__find(struct function_names *names, uint64_t address,
			  struct function_name *ret_name);
/*
 * The fallback for assembly, whose symbols often have no size. cfi_start is where the unwind
 * tables say that the function around the address starts, or NULL if they say nothing.
 */
bool function_names__find_label(struct function_names *names, uint64_t address,
				const uint64_t *cfi_start, struct function_name *ret_name);

/* Trims and demangles a symbol that was found elsewhere. */
struct function_name function_names__present(struct function_names *names, const char *symbol);

/* Whether there is a full symbol table, so that no debug file would add names. */
bool function_names__are_complete(struct function_names *names);
