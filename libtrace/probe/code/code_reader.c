#include "libtrace/probe/code/code_reader.h"

#include <capstone/capstone.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/sorted.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/unwind/cfi_index.h"
#include "libtrace/unwind/file_window.h"

#define MAX_FUNCTION_BYTES (4 << 20)

struct code_reader {
	const struct elf_file *elf;
	struct file_window window;
	struct gopclntab *go_functions;
	struct cfi_index *cfi;
	VEC(struct code_range) symbols; /* read when the CFI first falls short */
	bool has_read_symbols;
	csh capstone;
	cs_insn *decoded;
};

struct code_reader *code_reader__new(const struct elf_file *elf)
{
	struct code_reader *reader = MEM_NEW(struct code_reader);

	reader->elf = reader->window.file = elf;
	reader->go_functions = gopclntab__open(elf);
	reader->cfi = cfi_index__new(elf, CFI_EH_FRAME) ?: cfi_index__new(elf, CFI_DEBUG_FRAME);
	if (ARCH_X86_64 && cs_open(CS_ARCH_X86, CS_MODE_64, &reader->capstone) == CS_ERR_OK) {
		cs_option(reader->capstone, CS_OPT_DETAIL, CS_OPT_ON);
		reader->decoded = cs_malloc(reader->capstone);
	}
	return reader;
}

void code_reader__free(struct code_reader *reader)
{
	if (!reader)
		return;
	if (reader->decoded)
		cs_free(reader->decoded, 1);
	cs_close(&reader->capstone);
	VEC_DONE(&reader->symbols);
	cfi_index__free(reader->cfi);
	gopclntab__free(reader->go_functions);
	file_window__done(&reader->window);
	free(reader);
}

static void add_symbol(void *context, const struct elf_symbol *symbol)
{
	struct code_reader *reader = context;

	if (symbol->type == STT_FUNC && symbol->size && symbol->section != SHN_UNDEF)
		VEC_PUSH(&reader->symbols,
			 (struct code_range){ symbol->address, symbol->address + symbol->size });
}

static int compare_ranges(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

static struct code_range find_symbol(struct code_reader *reader, uint64_t address)
{
	struct elf_symbols symbols;

	if (!reader->has_read_symbols && (elf_symbols__open(&symbols, reader->elf, SHT_SYMTAB) ||
					  elf_symbols__open(&symbols, reader->elf, SHT_DYNSYM))) {
		elf_symbols__walk(&symbols, add_symbol, reader);
		VEC_SORT(&reader->symbols, compare_ranges);
	}
	reader->has_read_symbols = true;

	size_t after = VEC_COUNT_UP_TO(&reader->symbols, address);

	return after ? reader->symbols.items[after - 1] : (struct code_range){};
}

bool code_reader__function(struct code_reader *reader, uint64_t address,
			   struct code_function *ret_function)
{
	struct code_function function = {};
	struct go_function go;
	struct cfi_fde fde;

	if (reader->go_functions && gopclntab__find(reader->go_functions, address, &go))
		function = (struct code_function){ { go.start, go.end },
						   true,
						   !(go.flags & GO_FUNCTION_ASSEMBLY) };
	else if (reader->cfi && cfi_index__find(reader->cfi, address, &fde))
		function = (struct code_function){ fde.range, false, fde.has_landing_pads };
	else
		function.range = find_symbol(reader, address);
	*ret_function = function;
	return code_range__contains(function.range, address) &&
	       function.range.end - function.range.start <= MAX_FUNCTION_BYTES;
}

static bool is_vector_instruction(const uint8_t *bytes)
{
	return bytes[0] == 0x62 || bytes[0] == 0xc4 || bytes[0] == 0xc5;
}

/*
 * Capstone and the unwinder's decoder must agree on the length. The exception is VEX and EVEX,
 * many of which Capstone 4 lacks, and whose length follows from their prefix alone.
 */
static bool confirm_x86(struct code_reader *reader, struct cursor code,
			struct instruction *instruction)
{
	const cs_insn *decoded = reader->decoded;
	const uint8_t *bytes = code.bytes;

	if (!decoded)
		return false;
	if (!cs_disasm_iter(reader->capstone, &bytes, &code.size, &code.address, reader->decoded) ||
	    code.address != instruction->next)
		return is_vector_instruction(code.bytes) || instruction->flow == INSN_TRAP;

	const cs_x86 *x86 = &decoded->detail->x86;

	for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
	     operand++) {
		if (operand->type != X86_OP_MEM)
			continue;
		instruction->is_indexed = operand->mem.index != X86_REG_INVALID;
		if (operand->mem.base == X86_REG_RIP)
			instruction->reference = instruction->next + (uint64_t)operand->mem.disp;
		else if (operand->mem.base == X86_REG_INVALID &&
			 operand->mem.segment == X86_REG_INVALID)
			instruction->reference = (uint64_t)operand->mem.disp;
	}
	instruction->adds_registers = decoded->id == X86_INS_ADD &&
				      x86->operands[0].type == X86_OP_REG &&
				      x86->operands[1].type == X86_OP_REG;
	/* No program has "add %al,(%rax)", which is what zeroes in a table decode as. */
	return (decoded->size != 2 || code.bytes[0] || code.bytes[1]) &&
	       (instruction->flow == INSN_RETURN) == (decoded->id == X86_INS_RET);
}

static void describe_arm64(struct cursor code, struct instruction *instruction)
{
	uint32_t word = (uint32_t)cursor__unsigned(&code, 4);
	bool loads_literal = (word & 0x3b000000) == 0x18000000;

	if (loads_literal)
		instruction->reference =
			instruction->address + (uint64_t)((int32_t)(word << 8) >> 13) * 4;
	instruction->adds_registers = (word & 0xff000000) == 0x8b000000;
}

struct instruction code_reader__decode(struct code_reader *reader, uint64_t address)
{
	struct file_window *window = &reader->window;

	if (address - window->extent.address >= window->extent.size) {
		file_window__done(window);
		window->extent = file_extent__of_segment(reader->elf, address);
	}

	struct cursor code = file_window__read(window, address, INSN_MAX_SIZE);
	struct insn insn =
		code.failed ? (struct insn){ .size = 1, .flow = INSN_INVALID } : insn__decode(code);
	struct instruction instruction = { .address = address,
					   .next = address + insn.size,
					   .flow = insn.flow,
					   .target = insn.target };

	if (insn.flow == INSN_INVALID)
		return instruction;
	if (ARCH_ARM64)
		describe_arm64(code, &instruction);
	else if (!confirm_x86(reader, code, &instruction))
		instruction.flow = INSN_INVALID;
	return instruction;
}

bool code_reader__may_be_frameless(struct code_reader *reader, uint64_t address)
{
	OWNED(canvas) *canvas = canvas__new((struct code_range){ address, address + 1 });

	if (reader->cfi)
		cfi_index__paint(reader->cfi, canvas);

	const struct unwind_rule *rule = canvas__rule(canvas, address);

	return !rule || rule->kind != UNWIND_KIND_OFFSET ||
	       (rule->cfa_register == ARCH_REG_SP && rule->cfa_offset == ARCH_CALL_SIZE);
}

bool code_reader__follows_call(struct code_reader *reader, uint64_t address)
{
	struct code_function function;

	if (!code_reader__function(reader, address, &function))
		return false;

	struct instruction last = { .next = function.range.start };

	while (last.next < address && last.flow != INSN_INVALID)
		last = code_reader__decode(reader, last.next);
	return last.next == address && last.flow == INSN_CALL;
}
