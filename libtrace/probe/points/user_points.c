/* Finds functions in a program or library. */
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/probe/code/go_entry.h"
#include "libtrace/probe/points/ifunc.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/probe/code/uprobe_limits.h"
#include "libtrace/sym/debug_file.h"
#include "libtrace/sym/demangle.h"

#define MAX_INDIRECT_FUNCTIONS 4096

static size_t distance_to_probe(const struct binary *binary, uint64_t function_offset)
{
	uint8_t code[GO_ENTRY_BYTES];

	if (elf_file__read(binary->elf, function_offset, code, sizeof(code)))
		return 0;
	return go_entry__find(ARCH_ELF_MACHINE, code);
}

struct indirect_function {
	const char *name;
	uint64_t resolver;
	bool matches;
	struct ifunc_versions versions;
};

struct function_search {
	struct probe_points *points;
	const struct binary *binary;
	const struct gopclntab *go_functions;
	struct table by_offset;			/* to an index in points->all */
	VEC(struct indirect_function) indirect; /* one for each resolver */
	bool has_indirect_match;
};

/* Returns the function's point, which may be an alias's, or NULL. */
static struct probe_point *add_function(struct function_search *search, const char *name,
					const char *symbol, uint64_t address)
{
	struct probe_points *points = search->points;
	struct probe_point point = { .name = pool__string(&points->strings, name),
				     .symbol = pool__string(&points->strings, symbol),
				     .address = address,
				     .binary = search->binary,
				     .tgid = search->binary->mapping.tgid };
	struct go_function function;
	bool added;

	if (!elf_file__code_offset(search->binary->elf, address, &point.offset))
		return NULL;
	if (search->go_functions && gopclntab__find(search->go_functions, address, &function)) {
		point.site_flags = SITE_IN_GO;
		point.address += distance_to_probe(search->binary, point.offset);
	}
	if (!elf_file__code_offset(search->binary->elf, point.address, &point.offset))
		return NULL;

	int distance = uprobe_limits__safe_distance(search->binary->elf, point.address);

	if (distance < 0) {
		points->unsafe_function = point.name;
		return NULL;
	}
	point.offset += distance;

	size_t *index = table__insert(&search->by_offset, &point.offset, &added);

	if (added) {
		*index = points->all.count;
		VEC_PUSH(&points->all, point);
	} else if (strlen(name) < strlen(points->all.items[*index].name)) {
		/* Of a function's aliases, the shortest is usually the public one. */
		points->all.items[*index].name = point.name;
		points->all.items[*index].symbol = point.symbol;
	}
	return &points->all.items[*index];
}

/* A name that matches stands for its resolver, or else the shortest does. */
static void add_indirect(struct function_search *search, const char *name, uint64_t resolver,
			 bool matches)
{
	struct indirect_function function = { pool__string(&search->points->strings, name),
					      resolver, .matches = matches };

	search->has_indirect_match |= matches;
	VEC_FOR_EACH(&search->indirect, known) {
		if (known->resolver != resolver)
			continue;
		if (matches != known->matches ? matches : strlen(name) < strlen(known->name))
			*known = function;
		return;
	}
	if (search->indirect.count < MAX_INDIRECT_FUNCTIONS || matches)
		VEC_PUSH(&search->indirect, function);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct indirect_function *)a)->name,
		      ((const struct indirect_function *)b)->name);
}

/* Calls of functions that share their code cannot be told apart, as in "memcpy|memmove". */
static const char *name_of_version(struct function_search *search, uint64_t address)
{
	OWNED_MEM char *names = NULL;

	VEC_FOR_EACH(&search->indirect, function) {
		VEC_FOR_EACH(&function->versions, version) {
			if (*version != address)
				continue;

			OWNED_MEM char *before = names;

			names = mem__printf("%s%s%s", before ?: "", before ? "|" : "",
					    function->name);
		}
	}
	return pool__string(&search->points->strings, names);
}

static void add_versions(struct function_search *search, size_t first)
{
	struct probe_points *points = search->points;
	OWNED(ifunc_reader) *reader = ifunc_reader__new(search->binary, !points->follows);

	VEC_SORT(&search->indirect, compare_names);
	VEC_FOR_EACH(&search->indirect, function) {
		OWNED_MEM char *old_name = mem__printf("%s@old", function->name);

		function->versions = ifunc_reader__versions(reader, function->resolver);
		if (function->matches && !function->versions.count)
			points->indirect_function = function->name;
		/* A plain function of the same name is kept for programs linked long ago. */
		for (size_t i = first; i < points->all.count; i++) {
			if (points->all.items[i].name == function->name)
				points->all.items[i].name =
					pool__string(&points->strings, old_name);
		}
	}
	VEC_FOR_EACH(&search->indirect, function) {
		for (size_t i = 0; function->matches && i < function->versions.count; i++) {
			uint64_t address = function->versions.items[i];
			const char *name = name_of_version(search, address);
			struct probe_point *point =
				add_function(search, name, function->name, address);

			if (point)
				point->name = name;
		}
	}
	VEC_FOR_EACH(&search->indirect, function)
		VEC_DONE(&function->versions);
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

	bool matches = matcher__test(&points->matcher, name) ||
		       (by_linked_name && matcher__test(&points->matcher, linked));

	if (symbol->type == STT_GNU_IFUNC)
		add_indirect(search, name, symbol->address, matches);
	else if (matches)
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
					  .by_offset = TABLE_OF(uint64_t, size_t) };
	size_t before = points->all.count;

	elf_symbols__walk_named(binary->elf, SHT_DYNSYM, BINARY_MAX_NAME_BYTES, offer_symbol,
				&search);
	if (!elf_symbols__walk_named(binary->elf, SHT_SYMTAB, BINARY_MAX_NAME_BYTES, offer_symbol,
				     &search) &&
	    !((points->all.count > before || search.has_indirect_match) &&
	      matcher__is_exact(&points->matcher))) {
		struct debug_file debug = { .files = points->files,
					    .mapping = &binary->mapping,
					    .stripped = binary->elf };

		if (binary->mapping.tgid)
			debug_file__search_target(&debug, false);
		if (!elf_symbols__walk_named(debug_file__get(&debug), SHT_SYMTAB,
					     BINARY_MAX_NAME_BYTES, offer_symbol, &search))
			add_go_functions(&search);
		debug_file__done(&debug);
	}
	if (search.has_indirect_match)
		add_versions(&search, before);
	VEC_DONE(&search.indirect);
	table__done(&search.by_offset);
}
