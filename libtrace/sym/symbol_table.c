#include "libtrace/sym/symbol_table.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/sorted.h"
#include "libtrace/base/text.h"
#include "libtrace/base/vec.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/sym/demangle.h"
#include "libtrace/sys/memory_budget.h"

/* How many symbols may lie within a function, or share its address, and still be looked at. */
#define MAX_NEIGHBOURS 256
#define MAX_FUNCTION_BYTES INT32_MAX
#define ALWAYS_ALLOWED_FUNCTIONS 8192

struct function {
	uint64_t address;
	uint32_t name_offset;
	uint32_t size : 31;
	uint32_t is_local : 1;
};

struct symbol_table {
	struct elf_symbols source;
	VEC(struct function) functions;
	size_t count; /* of the functions in the file */
	bool only_counts;
};

static void add_symbol(void *context, const struct elf_symbol *symbol)
{
	struct symbol_table *table = context;
	bool is_local = symbol->binding == STB_LOCAL;

	if (symbol->section == SHN_UNDEF || symbol->section == SHN_ABS || !symbol->name_offset ||
	    symbol->size > MAX_FUNCTION_BYTES)
		return;

	/* Assembly often gives no type. Local labels, such as arm64's $x, are not functions. */
	if (symbol->type == STT_NOTYPE && (!is_local || symbol->size)) {
		const struct elf_section *section =
			elf_file__section(table->source.elf, symbol->section);

		if (!section || !(section->flags & SHF_EXECINSTR))
			return;
	} else if (symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) {
		return;
	}
	table->count++;
	if (!table->only_counts)
		VEC_PUSH(&table->functions, (struct function){ symbol->address, symbol->name_offset,
							       symbol->size, is_local });
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->name_offset, b->name_offset);
}

/* Sorting takes a second copy. */
static bool fits(size_t count)
{
	return count <= ALWAYS_ALLOWED_FUNCTIONS ||
	       memory_budget__allows(2 * count * sizeof(struct function));
}

/* Many symbols are data, so the functions are counted before the table is given up. */
static bool has_room(const struct symbol_table *table)
{
	struct symbol_table census = { .source = table->source, .only_counts = true };

	if (fits(table->source.count))
		return true;
	elf_symbols__walk(&census.source, add_symbol, &census);
	if (fits(census.count))
		return true;
	memory_budget__note_lost_names();
	return false;
}

struct symbol_table *symbol_table__load(const struct elf_file *elf, uint32_t type)
{
	struct symbol_table *table = MEM_NEW(struct symbol_table);

	if (elf && elf_symbols__open(&table->source, elf, type) && has_room(table) &&
	    elf_symbols__walk(&table->source, add_symbol, table))
		VEC_DONE(&table->functions);
	VEC_SORT(&table->functions, compare_functions);
	return table;
}

void symbol_table__free(struct symbol_table *table)
{
	if (table)
		VEC_DONE(&table->functions);
	free(table);
}

bool symbol_table__is_empty(const struct symbol_table *table)
{
	return !table->functions.count;
}

struct alias {
	char *name;
	bool is_local;
};

/* Negative if a is the better name. The vDSO's prefix is all that tells its code from libc's. */
static int compare_aliases(struct alias a, struct alias b)
{
	return COMPARE(text__starts_with(b.name, "__vdso_"), text__starts_with(a.name, "__vdso_")) ?:
	       COMPARE(strspn(a.name, "_"), strspn(b.name, "_")) ?:
	       COMPARE(a.is_local, b.is_local) ?:
	       COMPARE(strlen(a.name), strlen(b.name)) ?: strcmp(a.name, b.name);
}

/* Among the functions up to `last` that start where it does, and are at least min_size long. */
static char *choose_alias(const struct symbol_table *table, size_t last, uint64_t min_size)
{
	const struct function *functions = table->functions.items;
	struct alias best = {};

	for (size_t back = 0; back <= last && back < MAX_NEIGHBOURS; back++) {
		const struct function *function = &functions[last - back];

		if (function->address != functions[last].address)
			break;
		if (function->size < min_size)
			continue;

		OWNED_MEM char *name = elf_symbols__name(&table->source, function->name_offset);
		if (!name)
			continue;
		demangle__trim(name);
		if (!best.name ||
		    compare_aliases((struct alias){ name, function->is_local }, best) < 0) {
			free(best.name);
			best = (struct alias){ TAKE_PTR(name), function->is_local };
		}
	}
	return best.name;
}

char *symbol_table__find(const struct symbol_table *table, uint64_t address, uint64_t *ret_start)
{
	size_t after = VEC_COUNT_UP_TO(&table->functions, address);

	for (size_t back = 1; back <= after && back <= MAX_NEIGHBOURS; back++) {
		const struct function *function = &table->functions.items[after - back];
		uint64_t offset = address - function->address;

		if (offset < function->size) {
			*ret_start = function->address;
			return choose_alias(table, after - back, offset + 1);
		}
	}
	return NULL;
}

static bool in_one_section(const struct elf_file *elf, uint64_t first, uint64_t last)
{
	const struct elf_section *section;

	for (size_t i = 0; (section = elf_file__section(elf, i)); i++) {
		if ((section->flags & SHF_EXECINSTR) && first >= section->address &&
		    last - section->address < section->size)
			return true;
	}
	return false;
}

char *symbol_table__find_label(const struct symbol_table *table, uint64_t address,
			       uint64_t *ret_start)
{
	size_t after = VEC_COUNT_UP_TO(&table->functions, address);

	if (!after)
		return NULL;

	uint64_t start = table->functions.items[after - 1].address, ignored;
	OWNED_MEM char *sized = symbol_table__find(table, start, &ignored);
	if (sized || !in_one_section(table->source.elf, start, address))
		return NULL;
	*ret_start = start;
	return choose_alias(table, after - 1, 0);
}
