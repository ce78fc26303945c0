#include "libtrace/probe/points/go_convention.h"

#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/elf/elf_relocations.h"
#include "libtrace/elf/gopclntab.h"

/* Set from Go 1.18 on. */
#define BUILD_INFO_INLINE_STRINGS 2

struct build_info {
	char magic[14];
	uint8_t pointer_size, flags;
	uint64_t version; /* the address of a string's header */
};

/* Registers came with Go 1.17 on x86-64, and with 1.18 on arm64. */
static bool passes_in_registers(const struct elf_file *elf)
{
	const struct elf_section *section = elf_file__section_named(elf, ".go.buildinfo");
	struct build_info info;
	char version[sizeof("go1.17")] = "";

	/* Go before 1.13 has no such section, but keeps a symbol table of its own apart. */
	if (!section || !elf_file__read_at(elf, section->address, &info, sizeof(info)))
		return !elf_file__section_named(elf, ".gosymtab");
	if (info.flags & BUILD_INFO_INLINE_STRINGS)
		return true;

	uint64_t header = elf_relocations__pointer(
		elf, section->address + offsetof(struct build_info, version));

	elf_file__read_at(elf, elf_relocations__pointer(elf, header), version, sizeof(version) - 1);
	return elf_file__machine(elf) == EM_X86_64 && strcmp(version, "go1.17") == 0;
}

/* Only these packages' assembly may ask for its arguments in registers. */
static bool may_choose_registers(const char *symbol)
{
	static const char *const packages[] = { "runtime.", "runtime/", "reflect.", "syscall.",
						"internal/" };

	for (size_t i = 0; i < ARRAY_SIZE(packages); i++) {
		if (text__starts_with(symbol, packages[i]))
			return true;
	}
	return false;
}

bool go_convention__find(const struct binary *binary, const char *symbol, uint64_t address,
			 enum calling_convention *ret_convention)
{
	OWNED(gopclntab) *table = gopclntab__open(binary->elf);
	struct go_function function;

	/* Go's own linker lists cgo's C functions too, but knows nothing of their frames. */
	if (!table || !gopclntab__find(table, address, &function) || !function.sp_offset) {
		*ret_convention = CALLS_C;
		return true;
	}
	*ret_convention = CALLS_GO_STACK;
	if (text__ends_with(symbol, ".abi0") || !passes_in_registers(binary->elf))
		return true;
	if (function.flags & GO_FUNCTION_ASSEMBLY && !may_choose_registers(symbol))
		/* One with no package, such as memeqbody, is called as its author pleased. */
		return strchr(symbol, '.');
	*ret_convention = CALLS_GO;
	/* Only the symbol table has the suffix that tells the runtime's two kinds apart. */
	return !(function.flags & GO_FUNCTION_ASSEMBLY) ||
	       elf_file__section_of_type(binary->elf, SHT_SYMTAB);
}
