/*
 * The unwind rules of one ELF file, built a chunk or a piece at a time. Nothing is read before it
 * is needed, and no rows are kept. Damage in the file costs the rules of the functions that it
 * touches.
 */
#pragma once

#include <stdint.h>

#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/vec.h"

struct elf_file;
struct unwind_table;

/* The rule holds from this offset in the chunk up to the next row's. */
struct unwind_row {
	uint16_t offset;
	struct unwind_rule rule;
};

/* A VEC: all zeroes is empty, and VEC_DONE() or OWNED_VEC frees it. */
struct unwind_rows {
	struct unwind_row *items;
	size_t count, capacity;
};

/* Borrows the file, which must outlive the table. Never NULL. */
struct unwind_table *unwind_table__new(struct elf_file *file);
void unwind_table__free(struct unwind_table *table);
DEFINE_OWNED(unwind_table, unwind_table__free)

/*
 * Replaces the contents of `out` with the rows of the file offsets whose bits above
 * UNWIND_CHUNK_BITS are `chunk`: sorted, the first at offset 0, and no two neighbours alike.
 * Code of which nothing is known gets the frame-pointer rule, so this cannot fail.
 */
void unwind_table__rows(struct unwind_table *table, uint32_t chunk, struct unwind_rows *out);

enum rule_source {
	RULES_FROM_TABLES,
	RULES_FROM_CODE,  /* some or all, which costs ten times as much */
	RULES_NEED_CHUNK, /* the code cannot be followed in so small a piece, and has no rows */
};

/* The same for the piece of a chunk that holds a file offset. The first row is at its start. */
enum rule_source unwind_table__piece(struct unwind_table *table, uint64_t file_offset,
				     struct unwind_rows *out);

/*
 * The start of the function around a file offset: by its CFI, or else by the flow of its code,
 * which is followed once for each piece or chunk. Returns 0 or -ENOENT.
 */
int unwind_table__function_start(struct unwind_table *table, uint64_t file_offset,
				 uint64_t *ret_file_offset);
