#include "libtrace/elf/vdso_jumps.h"

#include <string.h>

#include "libtrace/elf/elf_symbols.h"

/* [endbr64]; jmp rel32. On arm64 the entry points call their code, and so stay on the stack. */
static bool jumps_to(const struct elf_file *elf, const struct elf_symbol *symbol, uint64_t target)
{
	int32_t displacement;
	uint8_t code[9];

	if (symbol->type != STT_FUNC ||
	    !elf_file__read_at(elf, symbol->address, code, sizeof(code)))
		return false;

	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
	memcpy(&displacement, code + at + 1, sizeof(displacement));
	return code[at] == 0xe9 && symbol->address + at + 5 + displacement == target;
}

bool vdso_jumps__find(const struct elf_file *elf, uint64_t target, uint64_t *ret_function)
{
	struct elf_symbols symbols;
	struct elf_symbol symbol;

	if (elf_file__machine(elf) != EM_X86_64 || !elf_symbols__open(&symbols, elf, SHT_DYNSYM))
		return false;
	for (size_t i = 0; elf_symbols__get(&symbols, i, &symbol); i++) {
		if (jumps_to(elf, &symbol, target)) {
			*ret_function = symbol.address;
			return true;
		}
	}
	return false;
}
