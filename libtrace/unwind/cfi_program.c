#include "libtrace/unwind/cfi_program.h"

#include <dwarf.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/macros.h"
#include "libtrace/unwind/cfi_row.h"

/* Compilers nest remembered states one deep. */
#define MAX_REMEMBERED 16
/* Three opcodes keep their operand in the low six bits. */
#define INLINE_OPERAND_MASK 0x3f
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c

struct program {
	const struct cfi_cie *cie;
	struct canvas *canvas;
	struct code_range rest; /* of the function */
	struct cursor code;
	struct cfi_row row, initial;
	struct cfi_row *remembered;
	size_t remembered_count;
};

/* CFI_COLUMN_COUNT for a register that is not followed. */
static enum cfi_column_index column_of(const struct program *program, uint64_t reg)
{
	if (reg == program->cie->return_column)
		return CFI_COLUMN_RA;
	if (reg == ARCH_REG_FP)
		return CFI_COLUMN_FP;
	/* Only x86-64 has code that keeps its frame there, and rules are fewer without it. */
	if (ARCH_X86_64 && reg == ARCH_REG_BX)
		return CFI_COLUMN_BX;
	return reg == ARCH_REG_SP ? CFI_COLUMN_SP : CFI_COLUMN_COUNT;
}

static void set_column(struct program *program, uint64_t reg, struct cfi_column column)
{
	enum cfi_column_index index = column_of(program, reg);

	if (index != CFI_COLUMN_COUNT)
		program->row.columns[index] = column;
}

static void restore_column(struct program *program, uint64_t reg)
{
	enum cfi_column_index index = column_of(program, reg);

	if (index != CFI_COLUMN_COUNT)
		program->row.columns[index] = program->initial.columns[index];
}

static int64_t factored(const struct program *program, uint64_t value)
{
	return (int64_t)(value * (uint64_t)program->cie->data_alignment);
}

static int64_t read_unsigned_offset(struct program *program)
{
	return factored(program, cursor__uleb(&program->code));
}

static int64_t read_signed_offset(struct program *program)
{
	return factored(program, (uint64_t)cursor__sleb(&program->code));
}

static struct cursor read_expression(struct program *program)
{
	return cursor__take(&program->code, cursor__uleb(&program->code));
}

static bool move_to(struct program *program, uint64_t address)
{
	struct code_range done = { program->rest.start, MIN(address, program->rest.end) };

	if (address < done.start || program->code.failed)
		return false;
	if (done.end > program->canvas->range.start) {
		struct unwind_rule rule = cfi_row__to_rule(&program->row, program->cie);

		canvas__paint(program->canvas, done, &rule);
	}
	program->rest.start = done.end;
	return true;
}

static bool advance(struct program *program, uint64_t delta)
{
	return move_to(program, program->rest.start + delta * program->cie->code_alignment);
}

static bool run_column_instruction(struct program *program, uint8_t opcode)
{
	uint64_t reg = cursor__uleb(&program->code);
	struct cfi_column column = { 0 };

	switch (opcode) {
	case DW_CFA_restore_extended:
		restore_column(program, reg);
		return true;
	case DW_CFA_same_value:
		break;
	case DW_CFA_undefined:
		column.how = CFI_UNDEFINED;
		break;
	case DW_CFA_register:
		column.how = CFI_IN_REGISTER;
		column.operand = (int64_t)cursor__uleb(&program->code);
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_val_offset:
		column.how = opcode == DW_CFA_val_offset ? CFI_IS_OFFSET : CFI_AT_OFFSET;
		column.operand = read_unsigned_offset(program);
		break;
	case DW_CFA_offset_extended_sf:
	case DW_CFA_val_offset_sf:
		column.how = opcode == DW_CFA_val_offset_sf ? CFI_IS_OFFSET : CFI_AT_OFFSET;
		column.operand = read_signed_offset(program);
		break;
	case DW_CFA_GNU_negative_offset_extended:
		column.how = CFI_AT_OFFSET;
		column.operand = factored(program, -cursor__uleb(&program->code));
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		column.how = opcode == DW_CFA_expression ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION;
		column.expression = read_expression(program);
		break;
	default:
		return false;
	}
	set_column(program, reg, column);
	return true;
}

static bool run_cfa_instruction(struct program *program, uint8_t opcode)
{
	struct cfi_row *row = &program->row;

	switch (opcode) {
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		row->cfa_register = cursor__uleb(&program->code);
		row->cfa_is_expression = false;
		break;
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa_expression = read_expression(program);
		row->cfa_is_expression = true;
		break;
	default:
		return run_column_instruction(program, opcode);
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		row->cfa_offset = (int64_t)cursor__uleb(&program->code);
	if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		row->cfa_offset = read_signed_offset(program);
	return true;
}

static bool run_instruction(struct program *program)
{
	struct cursor *code = &program->code;
	uint8_t byte = cursor__byte(code), operand = byte & INLINE_OPERAND_MASK;

	switch (byte == operand ? byte : byte - operand) {
	case DW_CFA_advance_loc:
		return advance(program, operand);
	case DW_CFA_advance_loc1:
		return advance(program, cursor__unsigned(code, 1));
	case DW_CFA_advance_loc2:
		return advance(program, cursor__unsigned(code, 2));
	case DW_CFA_advance_loc4:
		return advance(program, cursor__unsigned(code, 4));
	case DW_CFA_set_loc:
		return move_to(program, cursor__pointer(code, program->cie->pointer_encoding));
	case DW_CFA_offset:
		set_column(program, operand,
			   (struct cfi_column){ .how = CFI_AT_OFFSET,
						.operand = read_unsigned_offset(program) });
		return true;
	case DW_CFA_restore:
		restore_column(program, operand);
		return true;
	case DW_CFA_remember_state:
		if (program->remembered_count == MAX_REMEMBERED)
			return false;
		program->remembered[program->remembered_count++] = program->row;
		return true;
	case DW_CFA_restore_state:
		if (!program->remembered_count)
			return false;
		program->row = program->remembered[--program->remembered_count];
		return true;
	case DW_CFA_GNU_args_size:
		cursor__uleb(code);
		return true;
	case DW_CFA_nop:
	/* Every return address is stripped of its signature, whether it has one or not. */
	case DW_CFA_AARCH64_negate_ra_state:
	case CFA_NEGATE_RA_STATE_WITH_PC:
		return true;
	default:
		return run_cfa_instruction(program, byte);
	}
}

static bool run(struct program *program, struct cursor code)
{
	uint64_t end = MIN(program->rest.end, program->canvas->range.end);

	program->code = code;
	while (program->code.size && program->rest.start < end)
		if (!run_instruction(program) || program->code.failed)
			return false;
	return true;
}

void cfi_program__paint(const struct cfi_cie *cie, const struct cfi_fde *fde, struct canvas *canvas)
{
	const struct unwind_rule dead_end = { .kind = UNWIND_KIND_DEAD_END };
	struct cfi_row remembered[MAX_REMEMBERED];
	struct program program = {
		.cie = cie,
		.canvas = canvas,
		.rest = fde->range,
		.row.cfa_register = UINT64_MAX,
		.remembered = remembered,
	};

	if (run(&program, cie->instructions)) {
		program.initial = program.row;
		if (run(&program, fde->instructions))
			move_to(&program, fde->range.end);
	}
	canvas__paint(canvas, program.rest, &dead_end);
}
