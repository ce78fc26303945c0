/* Finds functions and USDT probes in a program or library. */
#include <fnmatch.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/elf_notes.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/probe/go_entry.h"
#include "libtrace/probe/points.h"
#include "libtrace/sym/debug_file.h"
#include "libtrace/sym/demangle.h"

#define MAX_STRINGS_BYTES (256 << 20)
#define MAX_NOTES_BYTES (16 << 20)

typedef void named_symbol_visitor(void *context, const struct elf_symbol *symbol, const char *name);

struct named_walk {
	char *strings;
	uint64_t size;
	named_symbol_visitor *visit;
	void *context;
};

static void visit_named(void *context, const struct elf_symbol *symbol)
{
	struct named_walk *walk = context;

	if (symbol->section != SHN_UNDEF && symbol->name_offset < walk->size)
		walk->visit(walk->context, symbol, walk->strings + symbol->name_offset);
}

/* Returns whether the file has such a table. */
static bool walk_symbols(const struct elf_file *elf, uint32_t type, named_symbol_visitor *visit,
			 void *context)
{
	struct elf_symbols symbols;

	if (!elf || !elf_symbols__open(&symbols, elf, type))
		return false;

	OWNED_MEM char *strings = elf_file__load_section(elf, symbols.strings, MAX_STRINGS_BYTES);
	struct named_walk walk = { strings, symbols.strings->size, visit, context };

	return strings && !elf_symbols__walk(&symbols, visit_named, &walk);
}

/* A breakpoint anywhere but in code would corrupt the program's data. */
static bool code_offset(const struct elf_file *elf, uint64_t address, uint64_t *ret_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_address(elf, address);

	return segment && segment->flags & PF_X &&
	       elf_file__address_to_offset(elf, address, ret_offset);
}

static size_t distance_to_probe(const struct binary *binary, uint64_t function_offset)
{
	uint8_t code[GO_ENTRY_BYTES];

	if (!binary->is_go || elf_file__read(binary->elf, function_offset, code, sizeof(code)))
		return 0;
	return go_entry__find(NATIVE_MACHINE, code);
}

struct function_search {
	struct probe_points *points;
	const struct binary *binary;
	struct table by_offset; /* to an index in points->all */
};

static void add_function(struct function_search *search, const char *name, uint64_t address)
{
	struct probe_points *points = search->points;
	struct probe_point point = { .name = pool__string(&points->strings, name),
				     .address = address,
				     .binary = search->binary,
				     .tgid = search->binary->mapping.tgid };
	bool added;

	if (!code_offset(search->binary->elf, address, &point.offset))
		return;
	point.address += distance_to_probe(search->binary, point.offset);
	if (!code_offset(search->binary->elf, point.address, &point.offset))
		return;

	size_t *index = table__insert(&search->by_offset, &point.offset, &added);

	if (added) {
		*index = points->all.count;
		VEC_PUSH(&points->all, point);
	} else if (strlen(name) < strlen(points->all.items[*index].name)) {
		/* Of a function's aliases, the shortest is usually the public one. */
		points->all.items[*index].name = point.name;
	}
}

static void offer_symbol(void *context, const struct elf_symbol *symbol, const char *full_name)
{
	struct function_search *search = context;
	struct probe_points *points = search->points;

	/* A function's split-off parts are not entered once for each call. */
	if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) ||
	    strstr(full_name, ".cold") || strstr(full_name, ".part."))
		return;

	OWNED_MEM char *linked = mem__strdup(full_name);

	demangle__trim(linked);

	OWNED_MEM char *demangled = linked[0] == '_' ? demangle__symbol(linked) : NULL;
	const char *name = demangled ?: linked;
	/* A mangled name is matched only by a pattern that is meant for one. */
	bool by_linked_name = demangled && points->matcher.pattern[0] == '_';

	if (!matcher__test(&points->matcher, name) &&
	    !(by_linked_name && matcher__test(&points->matcher, linked)))
		return;
	if (symbol->type == STT_GNU_IFUNC)
		points->indirect_function = pool__string(&points->strings, name);
	else
		add_function(search, name, symbol->address);
}

static void add_go_functions(struct function_search *search)
{
	OWNED(gopclntab) *table = gopclntab__open(search->binary->elf);
	struct go_function function;

	for (size_t i = 0; table && gopclntab__function(table, i, &function); i++) {
		OWNED_MEM char *name = gopclntab__name(table, &function);

		if (name && matcher__test(&search->points->matcher, name))
			add_function(search, name, function.start);
	}
}

void probe_points__add_user_functions(struct probe_points *points, const struct binary *binary)
{
	struct function_search search = { points, binary, TABLE_OF(uint64_t, size_t) };
	size_t before = points->all.count;

	walk_symbols(binary->elf, SHT_DYNSYM, offer_symbol, &search);
	if (!walk_symbols(binary->elf, SHT_SYMTAB, offer_symbol, &search) &&
	    !(points->all.count > before && matcher__is_exact(&points->matcher))) {
		struct debug_file debug = { .files = points->files,
					    .mapping = &binary->mapping,
					    .stripped = binary->elf };

		if (binary->mapping.tgid)
			debug_file__search_target(&debug, false);
		if (!walk_symbols(debug_file__get(&debug), SHT_SYMTAB, offer_symbol, &search))
			add_go_functions(&search);
		debug_file__done(&debug);
	}
	table__done(&search.by_offset);
}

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
	    !code_offset(binary->elf, point.address, &point.offset) ||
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

	if (!walk_symbols(point->binary->elf, SHT_SYMTAB, offer_variable, &search))
		walk_symbols(point->binary->elf, SHT_DYNSYM, offer_variable, &search);
	*ret_distance = (int64_t)(search.address - point->address);
	return search.address && !search.is_ambiguous;
}

void probe_point__describe_usdt(const struct probe_point *point, struct probe_arguments *arguments)
{
	probe_arguments__of_usdt(arguments, NATIVE_MACHINE, point->operands, find_variable,
				 (void *)point);
}
