#include "libtrace/sym/function_names.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_plt.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/elf/mini_debug_info.h"
#include "libtrace/sym/demangle.h"
#include "libtrace/sym/symbol_table.h"

/* How far a symbol with neither a size nor unwind rules is taken to reach, at most. */
#define MAX_LABEL_BYTES 4096

/* In the order of asking. MiniDebugInfo leaves out what .dynsym has. */
enum source {
	SOURCE_SYMTAB,
	SOURCE_DYNSYM,
	SOURCE_DEBUG_FILE,
	SOURCE_MINI,
	SOURCE_COUNT
};

struct function_names {
	const struct elf_file *elf;
	struct debug_file *debug;
	struct elf_file *mini;
	struct gopclntab *go;
	struct symbol_table *tables[SOURCE_COUNT];
	bool stalls_demangler;
};

struct function_names *function_names__new(const struct elf_file *elf, struct debug_file *debug)
{
	struct function_names *names = MEM_NEW(struct function_names);

	names->elf = elf;
	names->debug = debug;
	names->go = gopclntab__open(elf);
	return names;
}

void function_names__free(struct function_names *names)
{
	if (!names)
		return;
	for (int source = 0; source < SOURCE_COUNT; source++)
		symbol_table__free(names->tables[source]);
	gopclntab__free(names->go);
	elf_file__free(names->mini);
	free(names);
}

static const struct symbol_table *table_of(struct function_names *names, enum source source)
{
	const struct elf_file *elf = names->elf;

	if (names->tables[source])
		return names->tables[source];
	if (source == SOURCE_DEBUG_FILE)
		elf = debug_file__get(names->debug);
	if (source == SOURCE_MINI)
		elf = names->mini = mini_debug_info__open(names->elf);
	names->tables[source] =
		symbol_table__load(elf, source == SOURCE_DYNSYM ? SHT_DYNSYM : SHT_SYMTAB);
	return names->tables[source];
}

struct function_name function_names__present(struct function_names *names, const char *symbol)
{
	OWNED_MEM char *trimmed = mem__strdup(symbol);

	demangle__trim(trimmed);
	if (!names->stalls_demangler) {
		char *demangled = demangle__symbol(trimmed);

		if (demangled)
			return (struct function_name){ .text = demangled, .demangled = true };
		names->stalls_demangler = errno == ETIME;
	}
	return (struct function_name){ .text = TAKE_PTR(trimmed) };
}

/* Takes the symbol, which may be NULL. Its source is checked after the reading, to leave no gap. */
static bool accept_symbol(struct function_names *names, enum source source, char *symbol,
			  uint64_t start, struct function_name *ret_name)
{
	OWNED_MEM char *owned = symbol;

	if (!owned || (source == SOURCE_DEBUG_FILE && elf_file__changed(names->debug->found)))
		return false;
	*ret_name = function_names__present(names, owned);
	ret_name->start = start;
	return true;
}

static bool find_symbol(struct function_names *names, uint64_t address,
			struct function_name *ret_name)
{
	for (int source = 0; source < SOURCE_COUNT; source++) {
		uint64_t start = 0;
		char *symbol = symbol_table__find(table_of(names, source), address, &start);

		if (accept_symbol(names, source, symbol, start, ret_name))
			return true;
	}
	return false;
}

static bool find_go_function(struct function_names *names, uint64_t address,
			     struct function_name *ret_name)
{
	struct go_function function;

	if (!names->go || !gopclntab__find(names->go, address, &function))
		return false;
	*ret_name = (struct function_name){ .text = gopclntab__name(names->go, &function),
					    .start = function.start };
	return ret_name->text;
}

static bool find_stub(struct function_names *names, uint64_t address,
		      struct function_name *ret_name)
{
	struct plt_stub stub;

	if (!elf_plt__find(names->elf, address, &stub))
		return false;
	if (stub.name)
		*ret_name = function_names__present(names, stub.name);
	else if (!find_symbol(names, stub.resolver, ret_name))
		return false;
	free(stub.name);

	OWNED_MEM char *target = ret_name->text;
	ret_name->text = mem__printf("%s@plt", target);
	ret_name->start = stub.start;
	return true;
}

bool function_names__find(struct function_names *names, uint64_t address,
			  struct function_name *ret_name)
{
	/* Go's table first, so that stripping a program changes none of its names. */
	return find_go_function(names, address, ret_name) || find_stub(names, address, ret_name) ||
	       find_symbol(names, address, ret_name);
}

bool function_names__find_label(struct function_names *names, uint64_t address,
				const uint64_t *cfi_start, struct function_name *ret_name)
{
	for (int source = 0; source < SOURCE_COUNT; source++) {
		bool lists_every_function = source == SOURCE_SYMTAB || source == SOURCE_DEBUG_FILE;
		uint64_t start = 0;
		OWNED_MEM char *label =
			symbol_table__find_label(table_of(names, source), address, &start);
		bool covers = cfi_start ? start >= *cfi_start
					: lists_every_function && address - start < MAX_LABEL_BYTES;

		if (covers && accept_symbol(names, source, TAKE_PTR(label), start, ret_name))
			return true;
	}
	return false;
}

bool function_names__are_complete(struct function_names *names)
{
	return !symbol_table__is_empty(table_of(names, SOURCE_SYMTAB)) ||
	       !symbol_table__is_empty(table_of(names, SOURCE_DEBUG_FILE));
}
