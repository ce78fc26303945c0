#include "libtrace/probe/code/uprobe_limits.h"

#include <string.h>

#define VECTOR_PREFIXES "\x26\x2e\x36\x3e\x64\x65\x67"
/* es, cs, ss, ds and lock. */
#define REFUSED_PREFIXES "\x26\x2e\x36\x3e\xf0"
#define OTHER_PREFIXES "\x64\x65\x66\x67\xf2\xf3"
/* Port I/O, interrupts, hlt, cli and sti. */
#define REFUSED_OPCODES                                                                            \
	"\x6c\x6d\x6e\x6f\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xcc\xcd\xce\xcf\xf1\xf4\xfa\xfb"

static bool is_among(uint8_t byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

/* The opcode of a VEX or EVEX instruction, else -1. */
static int vector_opcode(const struct elf_file *elf, uint64_t address)
{
	uint8_t code[INSN_MAX_SIZE], *bytes = code;
	uint64_t offset;

	if (!ARCH_X86_64 || !elf_file__code_offset(elf, address, &offset) ||
	    elf_file__read(elf, offset, code, sizeof(code)))
		return -1;
	/* Only a segment and an address size may come before it. */
	while (bytes < code + sizeof(code) - 5 && is_among(*bytes, VECTOR_PREFIXES))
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

int uprobe_limits__safe_distance(const struct elf_file *elf, uint64_t address)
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

/* endbr64, or a test or cmp of 64-bit registers and constants. */
static bool changes_only_flags(const uint8_t *code)
{
	if (!memcmp(code, "\xf3\x0f\x1e\xfa", 4))
		return true;
	return code[0] == 0x48 && ((code[1] == 0x85 && code[2] >= 0xc0) ||
				   ((code[1] == 0x81 || code[1] == 0x83) && code[2] >= 0xf8));
}

static bool is_push(const uint8_t *code)
{
	return (code[code[0] == 0x41] & 0xf8) == 0x50;
}

int uprobe_limits__cheap_distance(struct code_reader *reader, const struct elf_file *elf,
				  uint64_t address)
{
	uint8_t code[4];

	for (uint64_t place = address;
	     ARCH_X86_64 && elf_file__read_at(elf, place, code, sizeof(code));) {
		struct instruction at = code_reader__decode(reader, place);

		if (is_push(code) || (at.target && at.flow != INSN_CALL))
			return is_jumped_to(reader, address, place) ? 0 : (int)(place - address);
		if (at.flow == INSN_INVALID || !changes_only_flags(code))
			break;
		place = at.next;
	}
	return 0;
}

bool uprobe_limits__is_refused(const struct elf_file *elf, uint64_t offset)
{
	uint8_t code[INSN_MAX_SIZE];
	bool has_refused_prefix = false;
	size_t at = 0;

	if (!ARCH_X86_64 || elf_file__read(elf, offset, code, sizeof(code)))
		return false;
	for (; at + 2 < sizeof(code) && is_among(code[at], REFUSED_PREFIXES OTHER_PREFIXES); at++)
		has_refused_prefix |= is_among(code[at], REFUSED_PREFIXES);
	/* A long nop is left to the kernel, which emulates more of them as time goes on. */
	if (code[at] == 0x0f && code[at + 1] == 0x1f)
		return false;
	return has_refused_prefix || is_among(code[at], REFUSED_OPCODES);
}
