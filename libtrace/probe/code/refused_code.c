#include "libtrace/probe/code/refused_code.h"

#include <string.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/unwind/insn.h"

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

bool refused_code__is_at(const struct elf_file *elf, uint64_t offset)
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
