/* One reading of /proc/kallsyms: the functions, and as much else as shows where they end. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "libtrace/base/vec.h"

#define KALLSYMS_COMPAT_PREFIX "__ia32_"
#define KALLSYMS_MAX_PAD_BYTES UINT8_MAX

struct kallsyms_symbol;

/* All zeroes is an empty table. */
struct kallsyms {
	VEC(struct kallsyms_symbol) symbols; /* by address */
	VEC(char) names;
	VEC(uint32_t) modules; /* offsets in names */
	bool has_addresses;    /* false when the kernel prints them all as 0 */
};

/* The strings point into the table. */
struct kallsyms_match {
	const char *name;
	const char *module; /* NULL in the kernel's own image; "bpf" for a BPF program */
	uint64_t start, end;
	bool is_enclosed; /* the end is the next symbol of its module, not a guess */
};

/* Replaces the table. Stops early once *cancelled, which may be NULL, is set. */
int kallsyms__parse(struct kallsyms *table, FILE *file, const atomic_bool *cancelled);
/* The same, up to a little past the first function of that name: far enough for its clones. */
int kallsyms__parse_past(struct kallsyms *table, FILE *file, const char *name);
void kallsyms__done(struct kallsyms *table);

/* Whether the name is that of the landing pad before a function. */
bool kallsyms__is_pad(const char *name);
/* False for a pad, and for the assembler's and the linker's labels, which are typed as text too. */
bool kallsyms__may_be_function(const char *name);
/* Whether a symbol is the function of that name, or a compiler's clone of it that can be called. */
bool kallsyms__is_version_of(const char *symbol, const char *name);

/* The function that holds the address. Its landing pad, just before its start, counts too. */
bool kallsyms__at(const struct kallsyms *table, uint64_t address, struct kallsyms_match *ret_match);
/* The next function whose name starts with the prefix. Start with *position at 0. */
bool kallsyms__next(const struct kallsyms *table, const char *prefix, size_t *position,
		    struct kallsyms_match *ret_match);
