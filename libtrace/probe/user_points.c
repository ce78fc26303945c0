/* Finds functions in a program or library. */
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/probe/binary_symbols.h"
#include "libtrace/probe/go_entry.h"
#include "libtrace/probe/points.h"
#include "libtrace/sym/debug_file.h"
#include "libtrace/sym/demangle.h"

static size_t distance_to_probe(const struct binary *binary, uint64_t function_offset)
{
	uint8_t code[GO_ENTRY_BYTES];

	if (elf_file__read(binary->elf, function_offset, code, sizeof(code)))
		return 0;
	return go_entry__find(NATIVE_MACHINE, code);
}

struct function_search {
	struct probe_points *points;
	const struct binary *binary;
	const struct gopclntab *go_functions;
	struct table by_offset; /* to an index in points->all */
};

static void add_function(struct function_search *search, const char *name, const char *symbol,
			 uint64_t address)
{
	struct probe_points *points = search->points;
	struct probe_point point = { .name = pool__string(&points->strings, name),
				     .symbol = pool__string(&points->strings, symbol),
				     .address = address,
				     .binary = search->binary,
				     .tgid = search->binary->mapping.tgid };
	struct go_function function;
	bool added;

	if (!binary_symbols__code_offset(search->binary->elf, address, &point.offset))
		return;
	if (search->go_functions && gopclntab__find(search->go_functions, address, &function)) {
		point.site_flags = SITE_IN_GO;
		point.address += distance_to_probe(search->binary, point.offset);
	}
	if (!binary_symbols__code_offset(search->binary->elf, point.address, &point.offset))
		return;

	size_t *index = table__insert(&search->by_offset, &point.offset, &added);

	if (added) {
		*index = points->all.count;
		VEC_PUSH(&points->all, point);
	} else if (strlen(name) < strlen(points->all.items[*index].name)) {
		/* Of a function's aliases, the shortest is usually the public one. */
		points->all.items[*index].name = point.name;
		points->all.items[*index].symbol = point.symbol;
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
		add_function(search, name, full_name, symbol->address);
}

static void add_go_functions(struct function_search *search)
{
	const struct gopclntab *table = search->go_functions;
	struct go_function function;

	for (size_t i = 0; table && gopclntab__function(table, i, &function); i++) {
		OWNED_MEM char *name = gopclntab__name(table, &function);

		if (name && matcher__test(&search->points->matcher, name))
			add_function(search, name, name, function.start);
	}
}

void probe_points__add_user_functions(struct probe_points *points, const struct binary *binary)
{
	OWNED(gopclntab) *go_functions = gopclntab__open(binary->elf);
	struct function_search search = { points, binary, go_functions,
					  TABLE_OF(uint64_t, size_t) };
	size_t before = points->all.count;

	binary_symbols__walk(binary->elf, SHT_DYNSYM, offer_symbol, &search);
	if (!binary_symbols__walk(binary->elf, SHT_SYMTAB, offer_symbol, &search) &&
	    !(points->all.count > before && matcher__is_exact(&points->matcher))) {
		struct debug_file debug = { .files = points->files,
					    .mapping = &binary->mapping,
					    .stripped = binary->elf };

		if (binary->mapping.tgid)
			debug_file__search_target(&debug, false);
		if (!binary_symbols__walk(debug_file__get(&debug), SHT_SYMTAB, offer_symbol,
					  &search))
			add_go_functions(&search);
		debug_file__done(&debug);
	}
	table__done(&search.by_offset);
}
