/* A stub's order says nothing on all linkers, so decode which GOT slot it jumps through. */
#include "libtrace/elf/elf_plt.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/elf/elf_relocations.h"
#include "libtrace/elf/elf_symbols.h"

#define ARM64_BTI_C 0xd503245f
#define ARM64_MAX_STUB_WORDS 6

static const struct elf_section *plt_holding(const struct elf_file *elf, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct elf_section *plt = elf_file__section_named(elf, names[i]);

		if (plt && address >= plt->address && address - plt->address < plt->size)
			return plt;
	}
	return NULL;
}

static bool read_code(const struct elf_file *elf, const struct elf_section *plt, uint64_t address,
		      void *code, size_t size)
{
	return address >= plt->address &&
	       elf_file__read(elf, plt->offset + (address - plt->address), code, size) == 0;
}

/* [endbr64] [bnd] jmp *slot(%rip) */
static bool decode_x86_at(const struct elf_file *elf, const struct elf_section *plt, uint64_t start,
			  uint64_t *ret_slot)
{
	uint8_t code[11];
	int32_t displacement;

	if (!read_code(elf, plt, start, code, sizeof(code)))
		return false;

	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
	at += code[at] == 0xf2;
	if (code[at] != 0xff || code[at + 1] != 0x25)
		return false;
	memcpy(&displacement, code + at + 2, sizeof(displacement));
	*ret_slot = start + at + 6 + displacement;
	return true;
}

/* Stubs take 8 or 16 bytes, and the section does not always say which. */
static bool decode_x86(const struct elf_file *elf, const struct elf_section *plt, uint64_t address,
		       uint64_t *ret_start, uint64_t *ret_slot)
{
	for (uint64_t size = 8; size <= 16; size *= 2) {
		*ret_start = address - (address - plt->address) % size;
		if (decode_x86_at(elf, plt, *ret_start, ret_slot))
			return true;
	}
	return false;
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; add; [autia1716]; br x17 */
static bool decode_arm64(const struct elf_file *elf, const struct elf_section *plt,
			 uint64_t address, uint64_t *ret_start, uint64_t *ret_slot)
{
	uint64_t at = address & ~3ULL;
	uint32_t code[2], before;

	if (read_code(elf, plt, at, code, sizeof(code[0])) && code[0] == ARM64_BTI_C)
		at += 4;
	for (int i = 0; i < ARM64_MAX_STUB_WORDS; i++, at -= 4) {
		if (!read_code(elf, plt, at, code, sizeof(code)) ||
		    (code[0] & 0x9f00001f) != 0x90000010 || (code[1] & 0xffc003ff) != 0xf9400211)
			continue;

		uint64_t pages = ((code[0] >> 3) & 0x1ffffc) | ((code[0] >> 29) & 3);
		pages -= (pages & 0x100000) << 1;
		*ret_slot = (at & ~0xfffULL) + (pages << 12) + ((code[1] >> 10) & 0xfff) * 8ULL;

		bool has_pad = read_code(elf, plt, at - 4, &before, sizeof(before)) &&
			       before == ARM64_BTI_C;
		*ret_start = has_pad ? at - 4 : at;
		return true;
	}
	return false;
}

bool elf_plt__find(const struct elf_file *elf, uint64_t address, struct plt_stub *ret_stub)
{
	const struct elf_section *plt = plt_holding(elf, address);
	uint16_t machine = elf_file__machine(elf);
	struct elf_symbols symbols;
	struct elf_symbol symbol;
	Elf64_Rela relocation;
	uint64_t start, slot;

	if (!plt ||
	    !((machine == EM_X86_64 && decode_x86(elf, plt, address, &start, &slot)) ||
	      (machine == EM_AARCH64 && decode_arm64(elf, plt, address, &start, &slot))) ||
	    !elf_relocations__find(elf, slot, &relocation))
		return false;

	*ret_stub = (struct plt_stub){ .start = start };
	if (!ELF64_R_SYM(relocation.r_info))
		ret_stub->resolver = relocation.r_addend;
	else if (elf_symbols__open(&symbols, elf, SHT_DYNSYM) &&
		 elf_symbols__get(&symbols, ELF64_R_SYM(relocation.r_info), &symbol))
		ret_stub->name = elf_symbols__name(&symbols, symbol.name_offset);
	return ret_stub->name || ret_stub->resolver;
}
