/* Crafted call frame instructions and machine code, whole and damaged. */
#include <dwarf.h>

#include "libtrace/base/macros.h"
#include "libtrace/unwind/cfi_program.h"
#include "libtrace/unwind/code_flow.h"
#include "libtrace/unwind/insn.h"
#include "tests/unit/unit.h"

#define START 0x1000
#define BYTES(...)                                                                                 \
	((struct cursor){ .bytes = (const uint8_t[]){ __VA_ARGS__ },                               \
			  .size = sizeof((const uint8_t[]){ __VA_ARGS__ }),                        \
			  .address = START })

static const struct code_range range = { START, START + 64 };

/* The rule at an offset in a function that starts with its CFA at sp + 8. */
static struct unwind_rule run(struct cursor instructions, uint64_t offset)
{
	struct cfi_cie cie = {
		.code_alignment = 1,
		.data_alignment = -8,
		.return_column = ARCH_REG_RA,
		.instructions =
			BYTES(DW_CFA_def_cfa, ARCH_REG_SP, 8, DW_CFA_offset + ARCH_REG_RA, 1),
	};
	struct cfi_fde fde = { .range = range, .instructions = instructions };
	OWNED(canvas) *canvas = canvas__new(range);

	cfi_program__paint(&cie, &fde, canvas);
	return *canvas__rule(canvas, START + offset);
}

static void states_are_remembered_with_their_cfa(void **state)
{
	struct cursor code = BYTES(DW_CFA_def_cfa_offset, 0x80, 0x80, 0x10, DW_CFA_remember_state,
				   DW_CFA_advance_loc + 4, DW_CFA_def_cfa_offset, 8,
				   DW_CFA_advance_loc1, 2, DW_CFA_restore_state);

	assert_int_equal(run(code, 3).cfa_offset, 1 << 18);
	assert_int_equal(run(code, 4).cfa_offset, 8);
	assert_int_equal(run(code, 6).cfa_offset, 1 << 18);
}

static void expressions_of_openssl_and_the_plt(void **state)
{
	struct unwind_rule rule =
		run(BYTES(DW_CFA_def_cfa_expression, 10, DW_OP_breg0 + ARCH_REG_SP, 16, DW_OP_breg9,
			  0, DW_OP_lit8, DW_OP_mul, DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 56),
		    0);

	assert_int_equal(rule.kind, UNWIND_KIND_LOAD);
	assert_int_equal(rule.cfa_offset, 16);
	assert_int_equal(rule.index_register, 9);
	assert_int_equal(rule.index_scale, 8);
	assert_int_equal(rule.cfa_addend, 56);

	rule = run(BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg0 + ARCH_REG_SP, 8,
			 DW_OP_breg0 + ARCH_REG_PC, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit10,
			 DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
		   0);
	assert_int_equal(rule.kind, UNWIND_KIND_PLT);
	assert_int_equal(rule.plt_threshold, 10);
}

static void longjmp_gives_sp_its_own_rule(void **state)
{
	struct unwind_rule rule =
		run(BYTES(DW_CFA_def_cfa, 5, 0, DW_CFA_register, ARCH_REG_SP, 8, DW_CFA_register,
			  ARCH_REG_RA, 1, DW_CFA_offset + ARCH_REG_FP, 0),
		    0);

	assert_int_equal(rule.cfa_register, 8);
	assert_int_equal(rule.ra_place, UNWIND_PLACE_REGISTER);
	assert_int_equal(rule.fp_place, UNWIND_PLACE_LOST);
}

static void damage_ends_the_walk_from_there_on(void **state)
{
	const struct cursor damaged[] = {
		BYTES(DW_CFA_advance_loc + 4, 0x3f, 0),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_restore_state),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_def_cfa_offset, 0x80),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_def_cfa_offset, 0x80, 0x80, 0x80, 0x80, 0x10),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_def_cfa_register, 99),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_def_cfa_expression, 9, DW_OP_breg7),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_def_cfa_expression, 3, DW_OP_breg7, 0,
		      DW_OP_neg),
		BYTES(DW_CFA_advance_loc + 4, DW_CFA_set_loc, 1, 0, 0, 0, 0, 0, 0, 0),
	};

	for (size_t i = 0; i < sizeof(damaged) / sizeof(damaged[0]); i++) {
		assert_int_equal(run(damaged[i], 3).kind, UNWIND_KIND_OFFSET);
		assert_int_equal(run(damaged[i], 4).kind, UNWIND_KIND_DEAD_END);
		assert_int_equal(run(damaged[i], 63).kind, UNWIND_KIND_DEAD_END);
	}
	assert_int_equal(run(BYTES(DW_CFA_undefined, ARCH_REG_RA), 0).kind, UNWIND_KIND_ROOT);
}

static bool parses_as_cie(struct cursor bytes)
{
	struct cfi_entry entry;
	struct cfi_cie cie;

	return cfi_entry__parse(bytes, CFI_EH_FRAME, &entry) && cfi_cie__parse(&entry, &cie);
}

static void damaged_cies_are_refused(void **state)
{
	struct cursor whole = BYTES(13, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b);

	assert_true(parses_as_cie(whole));
	while (whole.size--)
		assert_false(parses_as_cie(whole));
	assert_false(
		parses_as_cie(BYTES(13, 0, 0, 0, 0, 0, 0, 0, 2, 'z', 'R', 0, 1, 0x78, 16, 1, 0)));
	assert_false(
		parses_as_cie(BYTES(13, 0, 0, 0, 0, 0, 0, 0, 1, 'z', '?', 0, 1, 0x78, 16, 1, 0)));
	assert_false(
		parses_as_cie(BYTES(13, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 9, 0)));
}

static struct insn arm64(uint32_t word)
{
	return insn__decode_arm64(
		BYTES(word & 0xff, (word >> 8) & 0xff, (word >> 16) & 0xff, word >> 24));
}

static void assert_effect(struct insn insn, size_t index, enum insn_action action, int32_t value)
{
	assert_true(index < insn.effect_count);
	assert_int_equal(insn.effects[index].action, action);
	assert_int_equal(insn.effects[index].value, value);
}

static void arm64_prologues_and_branches(void **state)
{
	assert_effect(arm64(0xa9b87bfd), 0, INSN_ADD_SP, -128); /* stp x29, x30, [sp, #-128]! */
	assert_effect(arm64(0xa9b87bfd), 2, INSN_SAVE, 8);
	assert_effect(arm64(0xa8c37bfd), 0, INSN_RESTORE, 0); /* ldp x29, x30, [sp], #48 */
	assert_effect(arm64(0xa8c37bfd), 2, INSN_ADD_SP, 48);
	assert_effect(arm64(0xf81f83fd), 0, INSN_SAVE, -8);	   /* stur x29, [sp, #-8] */
	assert_effect(arm64(0x910003fd), 0, INSN_FP_FROM_SP, 0);   /* mov x29, sp */
	assert_effect(arm64(0xd14007ff), 0, INSN_ADD_SP, -4096);   /* sub sp, sp, #1, lsl #12 */
	assert_effect(arm64(0xcb2c63ff), 0, INSN_ADD_SCRATCH, -1); /* sub sp, sp, x12 */
	assert_effect(arm64(0x9100001f), 0, INSN_LOSE_SP, 0);	   /* mov sp, x0 */

	assert_int_equal(arm64(0x97ffffff).flow, INSN_CALL);
	assert_int_equal(arm64(0x97ffffff).target, START - 4);
	assert_int_equal(arm64(0xb4000040).target, START + 8); /* cbz */
	assert_int_equal(arm64(0xd65f0bff).flow, INSN_RETURN); /* retaa */
	assert_int_equal(arm64(0xd61f0220).flow, INSN_JUMP);   /* br x17 */
}

/* The CFA's offset that the code implies, or 0 for none. */
static int32_t derived_offset(struct cursor code, uint64_t offset)
{
	OWNED(canvas) *canvas = canvas__new(range);

	code_flow__paint(code, false, canvas);

	const struct unwind_rule *rule = canvas__rule(canvas, START + offset);

	return rule ? rule->cfa_offset : 0;
}

static void x86_functions_are_told_apart(void **state)
{
	enum {
		PUSH = 0x53,
		POP = 0x5b,
		RET = 0xc3,
		INDIRECT = 0xff,
		CALL = 0xd0,
		JUMP = 0xe0
	};
	struct cursor after_abort = BYTES(PUSH, INDIRECT, CALL, PUSH, INDIRECT, CALL, POP, RET);
	struct cursor with_switch = BYTES(PUSH, INDIRECT, JUMP, INDIRECT, CALL, POP, RET, RET);

	if (!ARCH_X86_64)
		skip_because("this is x86-64 code");
	assert_int_equal(derived_offset(after_abort, 1), 16);
	assert_int_equal(derived_offset(after_abort, 3), 8);
	assert_int_equal(derived_offset(after_abort, 4), 16);

	assert_int_equal(derived_offset(with_switch, 3), 16);
	assert_int_equal(derived_offset(with_switch, 7), 8);

	OWNED(canvas) *canvas = canvas__new(range);

	code_flow__paint(after_abort, false, canvas);
	assert_int_equal(canvas->parts.count, 2);
	assert_int_equal(canvas->parts.items[1].function_start, START + 3);
	assert_int_equal(canvas->parts.items[1].range.end, START + after_abort.size);

	/* It returns with a word too many on the stack. */
	assert_int_equal(derived_offset(BYTES(PUSH, PUSH, POP, RET), 1), 0);
}

static void x86_return_address_is_followed_as_it_moves(void **state)
{
	/* pop %rax; push %rdi; push %rax; push %rbp; mov %rsp, %rbp; call *%rdi; int3 */
	struct cursor code = BYTES(0x58, 0x57, 0x50, 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0xcc);
	const struct {
		uint8_t at, ra_place;
		int32_t cfa_offset, ra_offset;
	} expected[] = { { 0, UNWIND_PLACE_CFA, 8, -8 },
			 { 1, UNWIND_PLACE_REGISTER, 0, 0 },
			 { 2, UNWIND_PLACE_REGISTER, 8, 0 },
			 { 3, UNWIND_PLACE_CFA, 16, -16 },
			 { 7, UNWIND_PLACE_CFA, 24, -16 } };

	if (!ARCH_X86_64)
		skip_because("this is x86-64 code");

	OWNED(canvas) *canvas = canvas__new(range);

	code_flow__paint(code, false, canvas);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		const struct unwind_rule *rule = canvas__rule(canvas, START + expected[i].at);

		assert_non_null(rule);
		assert_int_equal(rule->ra_place, expected[i].ra_place);
		assert_int_equal(rule->cfa_offset, expected[i].cfa_offset);
		assert_int_equal(rule->ra_offset, expected[i].ra_offset);
	}
	/* pop %rcx; ret is the end of some other function. */
	assert_int_equal(derived_offset(BYTES(0x59, 0xc3), 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(states_are_remembered_with_their_cfa),
		cmocka_unit_test(expressions_of_openssl_and_the_plt),
		cmocka_unit_test(longjmp_gives_sp_its_own_rule),
		cmocka_unit_test(damage_ends_the_walk_from_there_on),
		cmocka_unit_test(damaged_cies_are_refused),
		cmocka_unit_test(arm64_prologues_and_branches),
		cmocka_unit_test(x86_functions_are_told_apart),
		cmocka_unit_test(x86_return_address_is_followed_as_it_moves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
