#include "libtrace/probe/code/go_entry.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "libtrace/base/macros.h"

/* An x86 instruction, known by its first bytes. */
#define SKIP(at, opcode, operand_size)                                                             \
	(memcmp(at, opcode, sizeof(opcode) - 1) == 0 &&                                            \
	 ((at) += sizeof(opcode) - 1 + (operand_size)))

#define X86_LOAD_GOROUTINE "\x64\x4c\x8b\x34\x25" /* mov %fs:N,%r14; in assembly functions */
#define X86_LEA_NEAR "\x4c\x8d\x64\x24"		  /* lea N(%rsp),%r12 */
#define X86_LEA_FAR "\x4c\x8d\xa4\x24"
#define X86_COPY_AND_SUBTRACT "\x49\x89\xe4\x49\x81\xec" /* mov %rsp,%r12; sub $N,%r12 */
#define X86_COMPARE_SP "\x49\x3b\x66\x10"		 /* cmp 16(%r14),%rsp */
#define X86_COMPARE_R12 "\x4d\x3b\x66\x10"
#define X86_JB_NEAR "\x72"
#define X86_JB_FAR "\x0f\x82"
#define X86_JBE_NEAR "\x76"
#define X86_JBE_FAR "\x0f\x86"

#define A64_LOAD_STACK_GUARD 0xf9400b90 /* ldr x16, [x28, #16] */
#define A64_MAX_CHECK_INSTRUCTIONS 8
#define A64_SCRATCH_REGISTER 27

static size_t skip_x86_stack_check(const uint8_t *code)
{
	const uint8_t *at = code;

	(void)SKIP(at, X86_LOAD_GOROUTINE, 4);

	bool has_large_frame = SKIP(at, X86_LEA_NEAR, 1) || SKIP(at, X86_LEA_FAR, 4) ||
			       (SKIP(at, X86_COPY_AND_SUBTRACT, 4) &&
				(SKIP(at, X86_JB_NEAR, 1) || SKIP(at, X86_JB_FAR, 4)));
	bool compares =
		has_large_frame ? SKIP(at, X86_COMPARE_R12, 0) : SKIP(at, X86_COMPARE_SP, 0);

	return compares && (SKIP(at, X86_JBE_NEAR, 1) || SKIP(at, X86_JBE_FAR, 4)) ? at - code : 0;
}

static bool branches_if_lower_or_same(uint32_t instruction)
{
	return (instruction & 0xff00001f) == 0x54000009;
}

/* The assembler builds large constants there, and a preempted goroutine builds them afresh. */
static bool only_sets_scratch_register(uint32_t instruction)
{
	bool takes_immediate = (instruction & 0x1c000000) == 0x10000000;
	bool takes_registers = (instruction & 0x0e000000) == 0x0a000000;
	bool loads_literal = (instruction & 0x3f000000) == 0x18000000;

	return (instruction & 31) == A64_SCRATCH_REGISTER &&
	       (takes_immediate || takes_registers || loads_literal);
}

static size_t skip_arm64_restarts(const uint8_t *code)
{
	uint32_t instructions[GO_ENTRY_BYTES / sizeof(uint32_t)];
	size_t count = ARRAY_SIZE(instructions), at = 0;

	memcpy(instructions, code, sizeof(instructions));
	if (instructions[0] == A64_LOAD_STACK_GUARD) {
		while (!branches_if_lower_or_same(instructions[at++])) {
			if (at == A64_MAX_CHECK_INSTRUCTIONS)
				return 0;
		}
	}
	while (at + 1 < count && only_sets_scratch_register(instructions[at]))
		at++;
	return at * sizeof(uint32_t);
}

size_t go_entry__find(uint16_t machine, const uint8_t code[GO_ENTRY_BYTES])
{
	return machine == EM_X86_64 ? skip_x86_stack_check(code) : skip_arm64_restarts(code);
}
