/* The functions by which malloc and its rivals are called. */
#pragma once

#include "bpf/abi/leak/blocks.h"
#include "libtrace/base/vec.h"
#include "libtrace/elf/elf_file.h"

struct allocator_function {
	const char *name; /* a constant, with no prefix */
	uint64_t address;
	enum allocator_site kind;
};

struct allocator_symbols {
	VEC(struct allocator_function) functions; /* one for each address */
	VEC(uint64_t) copiers;			  /* memset and the like, or their resolvers */
	uint64_t malloc_address;		  /* 0 if the file has no allocator */
};

/*
 * Adds those of a file, which may be NULL. With a prefix of NULL, the usual ones of jemalloc are
 * tried too.
 */
void allocator_symbols__read(struct allocator_symbols *symbols, const struct elf_file *elf,
			     const char *prefix);
void allocator_symbols__done(struct allocator_symbols *symbols);
#define OWNED_ALLOCATOR_SYMBOLS                                                                    \
	__attribute__((cleanup(allocator_symbols__done))) struct allocator_symbols
