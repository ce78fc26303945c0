#include "libtrace/runtime/thread_local.h"

#include <string.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/macros.h"
#include "libtrace/elf/elf_relocations.h"
#include "libtrace/elf/elf_symbols.h"

#define MAX_STRINGS_BYTES (16 << 20)
#define MAX_BLOCK_BYTES 4096
#define ARM64_HEAD_BYTES 16

enum {
	RELOCATE_MODULE = ARCH_X86_64 ? R_X86_64_DTPMOD64 : R_AARCH64_TLS_DTPMOD,
	RELOCATE_DISTANCE = ARCH_X86_64 ? R_X86_64_TPOFF64 : R_AARCH64_TLS_TPREL,
	RELOCATE_DESCRIPTOR = ARCH_X86_64 ? R_X86_64_TLSDESC : R_AARCH64_TLSDESC,
};

struct search {
	struct elf_symbols symbols;
	struct elf_symbol symbol;
};

static bool is_for_own_variable(void *context, const Elf64_Rela *relocation)
{
	uint32_t type = ELF64_R_TYPE(relocation->r_info), index = ELF64_R_SYM(relocation->r_info);
	struct search *search = context;

	return (type == RELOCATE_MODULE || type == RELOCATE_DISTANCE ||
		type == RELOCATE_DESCRIPTOR) &&
	       elf_symbols__get(&search->symbols, index, &search->symbol) &&
	       (!index || search->symbol.section != SHN_UNDEF);
}

static bool needs_glibc(const struct elf_file *elf, const struct elf_section *strings)
{
	OWNED_MEM char *text = elf_file__load_section(elf, strings, MAX_STRINGS_BYTES);

	return text && memmem(text, strings->size, "GLIBC_", strlen("GLIBC_"));
}

static bool find_in_library(const struct elf_file *elf, uint64_t globals,
			    struct thread_local_place *place)
{
	struct search search;
	Elf64_Rela relocation;

	if (!elf_symbols__open(&search.symbols, elf, SHT_DYNSYM) ||
	    !elf_relocations__first(elf, is_for_own_variable, &search, &relocation))
		return false;

	uint32_t type = ELF64_R_TYPE(relocation.r_info);

	place->is_musl = !needs_glibc(elf, search.symbols.strings);
	place->way = type == RELOCATE_MODULE ? THREAD_LOCAL_MODULE : THREAD_LOCAL_SLOT;
	/* A descriptor is a function, then its argument. */
	place->slot =
		(int32_t)(relocation.r_offset + (type == RELOCATE_DESCRIPTOR ? 8 : 0) - globals);
	if (type != RELOCATE_MODULE)
		place->offset = (int32_t) - (search.symbol.address + relocation.r_addend);
	return true;
}

bool thread_local__find(const struct elf_file *elf, uint64_t globals,
			struct thread_local_place *ret_place)
{
	const struct elf_segment *block = elf_file__segment_of_type(elf, PT_TLS);

	if (!block)
		return false;
	*ret_place =
		(struct thread_local_place){ .size = MIN(block->memory_size, MAX_BLOCK_BYTES) };
	if (find_in_library(elf, globals, ret_place))
		return true;

	/* A program's block ends just below the thread pointer, or starts just above it. */
	uint64_t mask = (block->alignment ?: 1) - 1;
	uint64_t start = ARCH_X86_64 ? -block->memory_size : ARM64_HEAD_BYTES + mask;

	ret_place->way = THREAD_LOCAL_FIXED;
	ret_place->offset = (int32_t)(start - ((start - block->address) & mask));
	return true;
}
