#include "libtrace/tasks/go/references.h"

#include <elf.h>

#include "libtrace/unwind/insn.h"

#define X86_MOV 0x8b
#define X86_LEA 0x8d

static void add(struct go_references *references, uint64_t address)
{
	for (size_t i = 0; i < references->count; i++) {
		if (references->addresses[i] == address)
			return;
	}
	if (references->count < GO_MAX_REFERENCES)
		references->addresses[references->count++] = address;
}

/* mov or lea of 64 bits, from N(%rip). */
static void add_x86(struct go_references *references, struct cursor code)
{
	while (code.size && !code.failed) {
		struct cursor insn = cursor__take(&code, insn__decode_x86(code).size);
		uint8_t prefix = cursor__byte(&insn), opcode = cursor__byte(&insn);
		uint8_t operands = cursor__byte(&insn);
		int64_t distance = cursor__signed(&insn, 4);

		if (!insn.failed && (prefix & 0xf8) == 0x48 && (operands & 0xc7) == 0x05 &&
		    (opcode == X86_MOV || opcode == X86_LEA))
			add(references, code.address + distance);
	}
}

/* adrp, and straight after it an add or a load of 64 bits. */
static void add_arm64(struct go_references *references, struct cursor code)
{
	for (uint32_t first = 0, second; code.size >= sizeof(second); first = second) {
		uint64_t page = (code.address - sizeof(first)) & ~0xfffULL;

		second = cursor__unsigned(&code, sizeof(second));
		if ((first & 0x9f000000) != 0x90000000 || (second >> 5 & 31) != (first & 31))
			continue;

		uint64_t pages = (first >> 5 & 0x7ffff) << 2 | (first >> 29 & 3);
		uint64_t offset = second >> 10 & 0xfff;

		page += ((pages ^ 1 << 20) - (1 << 20)) << 12; /* 21 bits, signed */
		if ((second & 0xffc00000) == 0x91000000)
			add(references, page + offset);
		else if ((second & 0xffc00000) == 0xf9400000)
			add(references, page + offset * sizeof(uint64_t));
	}
}

void go_references__add(struct go_references *references, uint16_t machine, struct cursor code)
{
	if (machine == EM_X86_64)
		add_x86(references, code);
	else
		add_arm64(references, code);
}
