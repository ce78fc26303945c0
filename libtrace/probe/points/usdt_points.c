/* Finds the USDT probes in a program or library. */
#include <fnmatch.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_notes.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/sym/debug_file.h"

#define MAX_NOTES_BYTES (16 << 20)
#define MAX_DYNAMIC_BYTES (1 << 20)
#define ARM64_THREAD_HEADER_BYTES 16

static void offer_usdt(struct probe_points *points, const struct binary *binary,
		       const struct usdt_note *usdt)
{
	const struct elf_section *base = elf_file__section_named(binary->elf, ".stapsdt.base");
	/* Prelinking moves the sections, and not the addresses in the notes. */
	uint64_t shift = base && usdt->base ? base->address - usdt->base : 0;
	struct probe_point point = { .address = usdt->address + shift,
				     .binary = binary,
				     .tgid = binary->mapping.tgid };

	if ((points->spec.group && fnmatch(points->spec.group, usdt->provider, 0)) ||
	    !matcher__test(&points->matcher, usdt->name) ||
	    !elf_file__code_offset(binary->elf, point.address, &point.offset) ||
	    (usdt->semaphore && !elf_file__address_to_offset(binary->elf, usdt->semaphore + shift,
							     &point.semaphore_offset)))
		return;

	OWNED_MEM char *name = mem__printf("%s:%s", usdt->provider, usdt->name);

	point.name = pool__string(&points->strings, name);
	point.operands = pool__string(&points->strings, usdt->operands);
	VEC_PUSH(&points->all, point);
}

void probe_points__add_usdt(struct probe_points *points, const struct binary *binary)
{
	const struct elf_section *section = elf_file__section_named(binary->elf, ".note.stapsdt");
	OWNED_MEM uint8_t *bytes = elf_file__load_section(binary->elf, section, MAX_NOTES_BYTES);
	struct elf_notes notes = { bytes, bytes ? section->size : 0,
				   bytes ? section->alignment : 4 };
	struct elf_note note;
	struct usdt_note usdt;

	while (elf_notes__next(&notes, &note)) {
		if (elf_note__usdt(&note, &usdt))
			offer_usdt(points, binary, &usdt);
	}
}

struct variable_search {
	const char *name;
	bool is_thread_local;
	uint64_t value;
	bool is_found, is_ambiguous;
};

static void offer_variable(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct variable_search *search = context;

	if ((symbol->type == STT_TLS) != search->is_thread_local || strcmp(name, search->name) != 0)
		return;
	search->is_ambiguous |= search->is_found && search->value != symbol->address;
	search->value = symbol->address;
	search->is_found = true;
}

static void search_stripped(const struct binary *binary, struct variable_search *search)
{
	struct debug_file debug = { .files = target_files__new(),
				    .mapping = &binary->mapping,
				    .stripped = binary->elf };

	if (binary->mapping.tgid)
		debug_file__search_target(&debug, false);
	if (!elf_symbols__walk_named(debug_file__get(&debug), SHT_SYMTAB, BINARY_MAX_NAME_BYTES,
				     offer_variable, search))
		elf_symbols__walk_named(binary->elf, SHT_DYNSYM, BINARY_MAX_NAME_BYTES,
					offer_variable, search);
	debug_file__done(&debug);
	target_files__free(debug.files);
}

/* A library can have an interpreter too, as libc does, but has no slot for a debugger. */
static bool is_program(const struct elf_file *elf)
{
	const struct elf_segment *dynamic = elf_file__segment_of_type(elf, PT_DYNAMIC);
	OWNED_MEM Elf64_Dyn *entries =
		dynamic ? elf_file__load(elf, dynamic->offset, dynamic->file_size,
					 MAX_DYNAMIC_BYTES)
			: NULL;

	for (size_t i = 0; entries && i < dynamic->file_size / sizeof(*entries); i++) {
		if (entries[i].d_tag == DT_DEBUG ||
		    (entries[i].d_tag == DT_FLAGS_1 && entries[i].d_un.d_val & DF_1_PIE))
			return true;
	}
	return !dynamic;
}

/* A program's thread-locals end at the thread pointer on x86-64, and follow it on arm64. */
static uint64_t thread_locals_offset(const struct elf_segment *locals)
{
	uint64_t mask = (locals->alignment ?: 1) - 1;

	if (ARCH_X86_64)
		return -(locals->memory_size + (-(locals->address + locals->memory_size) & mask));
	return ARM64_THREAD_HEADER_BYTES + ((locals->address - ARM64_THREAD_HEADER_BYTES) & mask);
}

static bool find_variable(const struct usdt_site *site, const char *name, enum symbol_form form,
			  uint64_t *ret_value)
{
	const struct binary *binary = site->context;
	const struct elf_segment *locals = elf_file__segment_of_type(binary->elf, PT_TLS);
	struct variable_search search = { name, .is_thread_local = form != SYMBOL_ADDRESS };

	if (!elf_symbols__walk_named(binary->elf, SHT_SYMTAB, BINARY_MAX_NAME_BYTES, offer_variable,
				     &search))
		search_stripped(binary, &search);
	*ret_value = search.value;
	/* In a program, the linker turns a library's look-up of its base into the thread's. */
	if (search.is_thread_local && locals && is_program(binary->elf))
		*ret_value += thread_locals_offset(locals);
	else if (form == SYMBOL_FROM_THREAD)
		return false;
	return search.is_found && !search.is_ambiguous;
}

void probe_point__describe_usdt(const struct probe_point *point, struct probe_arguments *arguments)
{
	struct usdt_site site = { ARCH_ELF_MACHINE, point->address, find_variable,
				  (void *)point->binary };

	probe_arguments__of_usdt(arguments, point->operands, &site);
}
