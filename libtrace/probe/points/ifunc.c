#include "libtrace/probe/points/ifunc.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/probe/code/code_reader.h"
#include "libtrace/guard/remote.h"

#define MAX_RELOCATIONS_BYTES (64 << 20)
#define MAX_RESOLVER_BYTES 16384
/* A landing pad, two to form an address, and the return. */
#define MAX_INSTRUCTIONS_WITHOUT_CHOICE 4
#define RELOCATION(name) (ARCH_X86_64 ? R_X86_64_##name : R_AARCH64_##name)

struct ifunc_reader {
	const struct binary *binary;
	struct code_reader *code;
	struct table slots;    /* by resolver: where the loader stores its answer */
	struct table pointers; /* by slot: the function that the loader stores there */
	struct remote remote;  /* tid 0 for no process */
	uint64_t load_bias;
};

static bool is_code(const struct ifunc_reader *reader, uint64_t address)
{
	return elf_file__code_offset(reader->binary->elf, address, &(uint64_t){ 0 });
}

static void read_relocations(struct ifunc_reader *reader, const struct elf_section *section)
{
	const struct elf_file *elf = reader->binary->elf;
	OWNED_MEM Elf64_Rela *all = elf_file__load_section(elf, section, MAX_RELOCATIONS_BYTES);
	struct elf_symbols symbols;
	bool has_symbols = elf_symbols__open(&symbols, elf, SHT_DYNSYM);

	for (size_t i = 0; all && i < section->size / sizeof(*all); i++) {
		uint64_t type = ELF64_R_TYPE(all[i].r_info), target = all[i].r_addend;
		struct elf_symbol symbol;

		if (type == RELOCATION(IRELATIVE))
			*(uint64_t *)table__insert(&reader->slots, &target, NULL) = all[i].r_offset;
		if (type == RELOCATION(GLOB_DAT) && has_symbols &&
		    elf_symbols__get(&symbols, ELF64_R_SYM(all[i].r_info), &symbol) &&
		    symbol.type == STT_FUNC && symbol.section != SHN_UNDEF)
			target = symbol.address;
		else if (type != RELOCATION(RELATIVE))
			continue;
		if (is_code(reader, target))
			*(uint64_t *)table__insert(&reader->pointers, &all[i].r_offset, NULL) =
				target;
	}
}

static void find_load_bias(struct ifunc_reader *reader)
{
	const struct mapped_file *mapping = &reader->binary->mapping;
	const struct elf_segment *segment;
	OWNED_PROCMAPS maps = {};

	reader->remote.tid = mapping->tid;
	remote__read_maps(&reader->remote, &maps);

	const struct procmap *map = procmaps__find(&maps, mapping->start);

	for (size_t i = 0; map && (segment = elf_file__segment(reader->binary->elf, i)); i++) {
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    map->offset < segment->offset + segment->file_size) {
			reader->load_bias =
				map->start - map->offset + segment->offset - segment->address;
			return;
		}
	}
	reader->remote.tid = 0;
}

struct ifunc_reader *ifunc_reader__new(const struct binary *binary, bool asks_process)
{
	struct ifunc_reader *reader = MEM_NEW(struct ifunc_reader);
	const struct elf_section *section;

	reader->binary = binary;
	reader->code = code_reader__new(binary->elf);
	reader->slots = reader->pointers = TABLE_OF(uint64_t, uint64_t);
	for (size_t i = 0; (section = elf_file__section(binary->elf, i)); i++) {
		if (section->type == SHT_RELA && section->flags & SHF_ALLOC)
			read_relocations(reader, section);
	}
	if (asks_process && binary->mapping.start)
		find_load_bias(reader);
	return reader;
}

void ifunc_reader__free(struct ifunc_reader *reader)
{
	if (!reader)
		return;
	code_reader__free(reader->code);
	table__done(&reader->slots);
	table__done(&reader->pointers);
	free(reader);
}

static bool starts_function(struct ifunc_reader *reader, uint64_t address)
{
	struct code_function function;

	return is_code(reader, address) &&
	       code_reader__function(reader->code, address, &function) &&
	       function.range.start == address;
}

/* An address that an instruction forms or loads from, or 0. `pages` has arm64's adrp results. */
static uint64_t address_used(struct ifunc_reader *reader, const struct instruction *at,
			     uint64_t pages[static 32])
{
	uint8_t bytes[INSN_MAX_SIZE];
	size_t size = at->next - at->address;
	uint32_t word;

	if (size < sizeof(word) || size > sizeof(bytes) ||
	    !elf_file__read_at(reader->binary->elf, at->address, bytes, size))
		return 0;
	memcpy(&word, bytes + size - sizeof(word), sizeof(word));
	if (ARCH_X86_64) {
		bool moves_constant = size > sizeof(word) && (bytes[size - 5] & 0xf8) == 0xb8;

		return at->reference ?: moves_constant && starts_function(reader, word) ? word : 0;
	}

	uint64_t distance = (uint64_t)((int32_t)(word << 8) >> 13) * 4 | (word >> 29 & 3);
	uint64_t base = pages[word >> 5 & 31], low = word >> 10 & 0xfff;

	if ((word & 0x9f000000) == 0x90000000) /* adrp */
		pages[word & 31] = (at->address & ~0xfffULL) + (distance << 12);
	if ((word & 0x9f000000) == 0x10000000) /* adr */
		return at->address + distance;
	if (base && (word & 0xffc00000) == 0x91000000) /* add */
		return base + low;
	return base && (word & 0xffc00000) == 0xf9400000 ? base + 8 * low : 0; /* ldr */
}

/* False if the answer may come from somewhere else. */
static bool list_candidates(struct ifunc_reader *reader, uint64_t resolver,
			    struct ifunc_versions *versions)
{
	struct code_function function;
	uint64_t pages[32] = {};
	unsigned instructions = 0;

	if (!code_reader__function(reader->code, resolver, &function) ||
	    function.range.end - resolver > MAX_RESOLVER_BYTES)
		return false;
	for (struct instruction at = { .next = resolver }; at.next < function.range.end;) {
		at = code_reader__decode(reader->code, at.next);
		instructions++;
		if (at.flow == INSN_INVALID || (at.flow == INSN_CALL && !at.target) ||
		    (at.flow == INSN_JUMP && !code_range__contains(function.range, at.target)))
			return false;

		uint64_t address = address_used(reader, &at, pages);
		const uint64_t *loaded = table__find(&reader->pointers, &address);
		bool is_listed = false;

		address = loaded ? *loaded : address;
		VEC_FOR_EACH(versions, version)
			is_listed |= *version == address;
		if (address && !is_listed && starts_function(reader, address))
			VEC_PUSH(versions, address);
	}
	/* One that chooses, yet names a single version, loads the other: the vDSO's, in glibc. */
	return versions->count > 1 || instructions <= MAX_INSTRUCTIONS_WITHOUT_CHOICE;
}

struct ifunc_versions ifunc_reader__versions(struct ifunc_reader *reader, uint64_t resolver)
{
	const uint64_t *slot = table__find(&reader->slots, &resolver);
	struct ifunc_versions versions = {};
	uint64_t picked;

	/* The word is the target's, and before relocation it points into the PLT. */
	if (slot && reader->remote.tid &&
	    remote__read(&reader->remote, reader->load_bias + *slot, &picked, sizeof(picked)) &&
	    starts_function(reader, picked - reader->load_bias))
		VEC_PUSH(&versions, picked - reader->load_bias);
	else if (!list_candidates(reader, resolver, &versions))
		VEC_DONE(&versions);
	return versions;
}
