/* What DWARF says of a function's parameters and result, at its first instruction. */
#pragma once

#include "libtrace/elf/elf_file.h"

#define SIGNATURE_MAX_PARAMETERS 32

enum parameter_kind {
	KIND_UNKNOWN, /* or void */
	KIND_SIGNED,
	KIND_UNSIGNED,
	KIND_POINTER,
	KIND_FLOAT,
	KIND_COMPOUND, /* it may take several registers, or none */
};

enum parameter_place {
	PLACE_NOWHERE,	/* in the whole function */
	PLACE_LATER,	/* but nowhere at its entry */
	PLACE_UNKNOWN,	/* one that a probe cannot use */
	PLACE_REGISTER, /* `number` is DWARF's for it */
	PLACE_STACK,	/* at that offset from the caller's stack pointer */
	PLACE_CONSTANT,
	PLACE_ADDRESS, /* a constant too: a link-time address */
};

struct parameter {
	uint64_t number;
	uint8_t kind, size, place;
};

/* All zeroes if DWARF does not know the function. */
struct signature {
	uint8_t is_known;
	uint8_t is_from_llvm;
	uint8_t is_marked_changed; /* it is said not to follow its calling convention */
	uint8_t count;
	struct parameter result;
	struct parameter parameters[SIGNATURE_MAX_PARAMETERS]; /* as declared */
};

/*
 * Fills in the signatures of the functions that start at the addresses, which must be sorted, and
 * leaves the others alone. libdw runs in a child that has no privilege, for the reasons that
 * sym/dwarf_worker.h gives. The supplement may be NULL. False if it did not get through the file.
 */
bool signatures__read(const struct elf_file *dwarf, const struct elf_file *supplement,
		      const uint64_t *addresses, size_t count, struct signature *out);

typedef void signature_visitor(size_t index, const struct signature *signature);

/* Only for that child to call. supplement_fd may be -1. */
bool signatures__walk(int fd, int supplement_fd, const uint64_t *addresses, size_t count,
		      signature_visitor *visit);
