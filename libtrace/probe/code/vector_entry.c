#include "libtrace/probe/code/vector_entry.h"

#include <string.h>

#include "libtrace/probe/code/binary_symbols.h"

#define PREFIXES "\x26\x2e\x36\x3e\x64\x65\x67"

/* The opcode of a VEX or EVEX instruction, else -1. */
static int vector_opcode(const struct elf_file *elf, uint64_t address)
{
	uint8_t code[INSN_MAX_SIZE], *bytes = code;
	uint64_t offset;

	if (!ARCH_X86_64 || !binary_symbols__code_offset(elf, address, &offset) ||
	    elf_file__read(elf, offset, code, sizeof(code)))
		return -1;
	/* Only a segment and an address size may come before it. */
	while (bytes < code + sizeof(code) - 5 && memchr(PREFIXES, *bytes, sizeof(PREFIXES) - 1))
		bytes++;
	return bytes[0] == 0xc5	  ? bytes[2]
	       : bytes[0] == 0xc4 ? bytes[3]
	       : bytes[0] == 0x62 ? bytes[4]
				  : -1;
}

/* Plain instructions with these opcodes do I/O, or jump, call or return. */
static bool is_mistaken(int opcode)
{
	return (opcode >= 0x6c && opcode <= 0x7f) || (opcode >= 0xe4 && opcode <= 0xef) ||
	       opcode == 0x90 || opcode == 0x9a || opcode == 0x9d || opcode == 0xc2 ||
	       opcode == 0xca || opcode == 0xcb || opcode == 0xff;
}

static bool is_jumped_to(struct code_reader *reader, uint64_t start, uint64_t place)
{
	struct code_function function;

	if (!code_reader__function(reader, start, &function) || place >= function.range.end)
		return true;
	for (struct instruction at = { .next = start }; at.next < function.range.end;) {
		at = code_reader__decode(reader, at.next);
		if (at.target > start && at.target <= place)
			return true;
	}
	return false;
}

int vector_entry__distance(const struct elf_file *elf, uint64_t address)
{
	if (!is_mistaken(vector_opcode(elf, address)))
		return 0;

	OWNED(code_reader) *reader = code_reader__new(elf);
	uint64_t place = address;

	for (int opcode; is_mistaken(opcode = vector_opcode(elf, place));) {
		struct instruction at = code_reader__decode(reader, place);

		/* 0x7e is vmovd and vmovq, which may write an integer register. */
		if (at.flow != INSN_NEXT || opcode == 0x7e || place - address > 256)
			return -1;
		place = at.next;
	}
	return is_jumped_to(reader, address, place) ? -1 : (int)(place - address);
}
