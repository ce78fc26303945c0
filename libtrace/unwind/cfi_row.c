#include "libtrace/unwind/cfi_row.h"

#include <dwarf.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/macros.h"

static bool fits(int64_t offset)
{
	return offset >= INT32_MIN && offset <= INT32_MAX;
}

static bool accept_register(struct cursor *code, uint8_t *ret_register, int32_t *ret_offset)
{
	uint8_t reg = (uint8_t)(cursor__byte(code) - DW_OP_breg0);
	int64_t offset = cursor__sleb(code);

	*ret_register = reg;
	*ret_offset = (int32_t)offset;
	return !code->failed && reg < ARCH_REG_COUNT && fits(offset);
}

static bool accept_literal(struct cursor *code, uint8_t *ret_value)
{
	*ret_value = (uint8_t)(cursor__byte(code) - DW_OP_lit0);
	return *ret_value <= DW_OP_lit31 - DW_OP_lit0;
}

/* ... + ((pc & 15) >= threshold) << 3 */
static bool match_plt(struct cursor code, struct unwind_rule *rule)
{
	uint8_t threshold;

	if (!(cursor__accept(&code, DW_OP_breg0 + ARCH_REG_PC) && cursor__accept(&code, 0) &&
	      cursor__accept(&code, DW_OP_lit15) && cursor__accept(&code, DW_OP_and) &&
	      accept_literal(&code, &threshold) && cursor__accept(&code, DW_OP_ge) &&
	      cursor__accept(&code, DW_OP_lit3) && cursor__accept(&code, DW_OP_shl) &&
	      cursor__accept(&code, DW_OP_plus) && !code.size))
		return false;
	rule->kind = UNWIND_KIND_PLT;
	rule->plt_threshold = threshold;
	return true;
}

/* *(... [+ index * scale]) [+ addend] */
static bool match_load(struct cursor code, struct unwind_rule *rule)
{
	uint64_t addend = 0;
	int32_t index_offset;

	if (!cursor__accept(&code, DW_OP_deref) &&
	    !(accept_register(&code, &rule->index_register, &index_offset) && !index_offset &&
	      accept_literal(&code, &rule->index_scale) && cursor__accept(&code, DW_OP_mul) &&
	      cursor__accept(&code, DW_OP_plus) && cursor__accept(&code, DW_OP_deref)))
		return false;
	if (cursor__accept(&code, DW_OP_plus_uconst))
		addend = cursor__uleb(&code);
	rule->kind = UNWIND_KIND_LOAD;
	rule->cfa_addend = (int32_t)addend;
	return !code.failed && !code.size && addend <= INT32_MAX;
}

static bool convert_cfa(const struct cfi_row *row, struct unwind_rule *rule)
{
	struct cursor code = row->cfa_expression;

	rule->kind = UNWIND_KIND_OFFSET;
	if (row->cfa_is_expression)
		return accept_register(&code, &rule->cfa_register, &rule->cfa_offset) &&
		       (!code.size || match_plt(code, rule) || match_load(code, rule));

	rule->cfa_register = (uint8_t)row->cfa_register;
	rule->cfa_offset = (int32_t)row->cfa_offset;
	return row->cfa_register < ARCH_REG_COUNT && fits(row->cfa_offset);
}

/*
 * longjmp and its kin use the CFA for their buffer, and give the caller's sp a rule of its own.
 * The buffer's slots are then placed from its register.
 */
static bool convert_sp(const struct cfi_column *sp, struct unwind_rule *rule)
{
	__u8 *places[] = { &rule->ra_place, &rule->fp_place, &rule->bx_place };
	bool is_plain = rule->kind == UNWIND_KIND_OFFSET && !rule->cfa_offset;
	enum unwind_place slots = UNWIND_PLACE_LOST;

	if (sp->how == CFI_SAME || (sp->how == CFI_IS_OFFSET && !sp->operand))
		return true;
	if (is_plain && sp->how == CFI_AT_OFFSET && fits(sp->operand)) {
		rule->kind = UNWIND_KIND_LOAD;
		rule->cfa_offset = (int32_t)sp->operand;
		slots = UNWIND_PLACE_BASE;
	} else if (is_plain && sp->how == CFI_IN_REGISTER &&
		   (uint64_t)sp->operand < ARCH_REG_COUNT) {
		rule->cfa_register = (uint8_t)sp->operand;
	} else {
		return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (*places[i] == UNWIND_PLACE_CFA || *places[i] == UNWIND_PLACE_BASE)
			*places[i] = *places[i] == UNWIND_PLACE_CFA ? slots : UNWIND_PLACE_LOST;
	return true;
}

static enum unwind_place convert_column(const struct cfi_column *column, uint8_t cfa_register,
					__s32 *ret_offset)
{
	struct cursor code = column->expression;
	int32_t offset;
	uint8_t base;

	if (column->how == CFI_SAME)
		return UNWIND_PLACE_SAME;
	if (column->how == CFI_AT_OFFSET && fits(column->operand)) {
		*ret_offset = (int32_t)column->operand;
		return UNWIND_PLACE_CFA;
	}
	if (column->how == CFI_IN_REGISTER && (uint64_t)column->operand < ARCH_REG_COUNT) {
		*ret_offset = (int32_t)column->operand;
		return UNWIND_PLACE_REGISTER;
	}
	if (column->how == CFI_AT_EXPRESSION && accept_register(&code, &base, &offset) &&
	    !code.size && base == cfa_register) {
		*ret_offset = offset;
		return UNWIND_PLACE_BASE;
	}
	return UNWIND_PLACE_LOST;
}

struct unwind_rule cfi_row__to_rule(const struct cfi_row *row, const struct cfi_cie *cie)
{
	const struct unwind_rule dead_end = { .kind = UNWIND_KIND_DEAD_END };
	struct cfi_column ra = row->columns[CFI_COLUMN_RA];
	struct unwind_rule rule = { 0 };

	if (ra.how == CFI_UNDEFINED)
		return (struct unwind_rule){ .kind = UNWIND_KIND_ROOT };
	if (!convert_cfa(row, &rule))
		return dead_end;
	if (cie->is_signal_frame && rule.kind == UNWIND_KIND_LOAD &&
	    rule.cfa_register == ARCH_REG_SP &&
	    rule.cfa_offset == (int32_t)arch__signal_offset(ARCH_REG_SP))
		return (struct unwind_rule){ .kind = UNWIND_KIND_SIGNAL };

	if (ra.how == CFI_SAME)
		ra = (struct cfi_column){ .how = CFI_IN_REGISTER,
					  .operand = (int64_t)cie->return_column };
	rule.ra_place = convert_column(&ra, rule.cfa_register, &rule.ra_offset);
	rule.fp_place =
		convert_column(&row->columns[CFI_COLUMN_FP], rule.cfa_register, &rule.fp_offset);
	rule.bx_place =
		convert_column(&row->columns[CFI_COLUMN_BX], rule.cfa_register, &rule.bx_offset);
	rule.flags = cie->is_signal_frame ? UNWIND_FLAG_INJECTED : 0;
	if (!convert_sp(&row->columns[CFI_COLUMN_SP], &rule) || rule.ra_place == UNWIND_PLACE_LOST)
		return dead_end;
	return rule;
}
