/*
 * The function table that the Go runtime keeps for its own tracebacks, and that survives stripping.
 * All four layouts (Go 1.2, 1.16, 1.18 and 1.20 on), in 64-bit files. It is read in place.
 */
#pragma once

#include "libtrace/elf/elf_file.h"

/* Bits of go_function.flags, which Go sets from 1.17 on. */
#define GO_FUNCTION_TOP_FRAME 1 /* a traceback ends here */
#define GO_FUNCTION_WRITES_SP 2 /* it switches stacks */
#define GO_FUNCTION_ASSEMBLY 4	/* from 1.18 on */

struct go_function {
	uint64_t start, end; /* link-time addresses; the end includes padding */
	uint8_t flags;
	uint32_t name_offset, sp_offset; /* for the calls below */
	uint64_t record_offset;		 /* in the file */
};

struct gopclntab;

/* NULL if the file has no such table. The file must outlive it. */
struct gopclntab *gopclntab__open(const struct elf_file *elf);
void gopclntab__free(struct gopclntab *table);
DEFINE_OWNED(gopclntab, gopclntab__free)

/* Of its header, in the file. */
uint64_t gopclntab__offset(const struct gopclntab *table);

/* Functions are numbered in order of address. False past the last, or for a damaged one. */
bool gopclntab__function(const struct gopclntab *table, size_t index,
			 struct go_function *ret_function);
/* The number of the last function that starts at or before the address; 0 if none does. */
size_t gopclntab__search(const struct gopclntab *table, uint64_t address);
/* The function that holds the address. */
bool gopclntab__find(const struct gopclntab *table, uint64_t address,
		     struct go_function *ret_function);

/* For the caller to free, or NULL. */
char *gopclntab__name(const struct gopclntab *table, const struct go_function *function);

/* From start up to end, the stack pointer lies sp_delta bytes below its value on entry. */
typedef void go_sp_visitor(void *context, uint64_t start, uint64_t end, int32_t sp_delta);

/* Visits the function's ranges in order. False if it has none, or they are damaged. */
bool gopclntab__walk_sp(const struct gopclntab *table, const struct go_function *function,
			go_sp_visitor *visit, void *context);
/* What a table of the function's, such as that at sp_offset, has for an address; or -1. */
int32_t gopclntab__value(const struct gopclntab *table, const struct go_function *function,
			 uint32_t values_offset, uint64_t address);
