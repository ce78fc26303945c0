/* Finds the USDT probes in a program or library. */
#include <fnmatch.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_notes.h"
#include "libtrace/probe/binary_symbols.h"
#include "libtrace/probe/points.h"

#define MAX_NOTES_BYTES (16 << 20)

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
	    !binary_symbols__code_offset(binary->elf, point.address, &point.offset) ||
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
	uint64_t address;
	bool is_ambiguous;
};

static void offer_variable(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct variable_search *search = context;

	if (symbol->type == STT_TLS || strcmp(name, search->name) != 0)
		return;
	search->is_ambiguous |= search->address && search->address != symbol->address;
	search->address = symbol->address;
}

static bool find_variable(void *context, const char *name, int64_t *ret_distance)
{
	const struct probe_point *point = context;
	struct variable_search search = { .name = name };

	if (!binary_symbols__walk(point->binary->elf, SHT_SYMTAB, offer_variable, &search))
		binary_symbols__walk(point->binary->elf, SHT_DYNSYM, offer_variable, &search);
	*ret_distance = (int64_t)(search.address - point->address);
	return search.address && !search.is_ambiguous;
}

void probe_point__describe_usdt(const struct probe_point *point, struct probe_arguments *arguments)
{
	probe_arguments__of_usdt(arguments, NATIVE_MACHINE, point->operands, find_variable,
				 (void *)point);
}
