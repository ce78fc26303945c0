/* A row of DWARF's call frame table, cut down to the columns that a stack walk needs. */
#pragma once

#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/unwind/cfi_entry.h"

enum cfi_column_index {
	CFI_COLUMN_RA,
	CFI_COLUMN_FP,
	CFI_COLUMN_BX,
	CFI_COLUMN_SP,
	CFI_COLUMN_COUNT,
};

enum cfi_how {
	CFI_SAME,
	CFI_UNDEFINED,
	CFI_AT_OFFSET,	 /* from the CFA */
	CFI_IS_OFFSET,	 /* the value is the CFA plus the operand */
	CFI_IN_REGISTER, /* the operand is its number */
	CFI_AT_EXPRESSION,
	CFI_IS_EXPRESSION,
};

struct cfi_column {
	enum cfi_how how;
	int64_t operand;
	struct cursor expression;
};

struct cfi_row {
	uint64_t cfa_register;
	int64_t cfa_offset;
	bool cfa_is_expression;
	struct cursor cfa_expression;
	struct cfi_column columns[CFI_COLUMN_COUNT];
};

/* A row that no rule can express gives UNWIND_KIND_DEAD_END. */
struct unwind_rule cfi_row__to_rule(const struct cfi_row *row, const struct cfi_cie *cie);
