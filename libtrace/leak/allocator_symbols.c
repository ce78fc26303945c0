#include "libtrace/leak/allocator_symbols.h"

#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/probe/points/binary.h"

struct known_function {
	const char *name;
	enum allocator_site kind;
};

static const struct known_function c_functions[] = {
	{ "malloc", CALL_MALLOC },
	{ "valloc", CALL_MALLOC },
	{ "pvalloc", CALL_MALLOC },
	{ "mallocx", CALL_MALLOC },
	{ "tc_malloc_skip_new_handler", CALL_MALLOC },
	{ "calloc", CALL_CALLOC },
	{ "realloc", CALL_REALLOC },
	{ "rallocx", CALL_REALLOC },
	{ "memalign", CALL_MEMALIGN },
	{ "aligned_alloc", CALL_MEMALIGN },
	{ "posix_memalign", CALL_POSIX_MEMALIGN },
	{ "free", CALL_FREE },
	{ "free_sized", CALL_FREE },
	{ "free_aligned_sized", CALL_FREE },
	{ "dallocx", CALL_FREE },
	{ "sdallocx", CALL_FREE },
	{ "tc_free_sized", CALL_FREE },
	{ "mi_free", CALL_FREE },
};

/* What may follow the first parameter of new and delete. Their placement forms allocate nothing. */
static const char *const operator_endings[] = {
	"",
	"m",
	"RKSt9nothrow_t",
	"St11align_val_t",
	"mSt11align_val_t",
	"St11align_val_tRKSt9nothrow_t",
};

static const struct known_function operators[] = {
	{ "_Znwm", CALL_MALLOC },
	{ "_Znam", CALL_MALLOC },
	{ "_ZdlPv", CALL_FREE },
	{ "_ZdaPv", CALL_FREE },
};

static const char *const usual_prefixes[] = { "je_", "_rjem_" };
static const char *const copiers[] = { "memset", "memcpy", "memmove" };
/* Elsewhere new and delete call malloc and free, and probes on both would double the cost. */
static const char *const signs_of_own_operators[] = { "mallocx", "tc_malloc", "mi_malloc" };

struct search {
	struct allocator_symbols *symbols;
	const char *prefix;
	struct allocator_symbols operators;
	bool has_own_operators;
};

/* It may end in a version. */
static bool is_named(const char *symbol, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(symbol, name, length) && (!symbol[length] || symbol[length] == '@');
}

static bool is_among(const char *symbol, const char *const *names, size_t count)
{
	while (count && !is_named(symbol, names[count - 1]))
		count--;
	return count;
}

#define IS_AMONG(symbol, names) is_among(symbol, names, ARRAY_SIZE(names))

static void add_function(struct allocator_symbols *symbols, struct allocator_function function)
{
	VEC_FOR_EACH(&symbols->functions, alias) {
		if (alias->address == function.address)
			return;
	}
	VEC_PUSH(&symbols->functions, function);
}

/* NULL if the name lacks the prefix that was asked for. */
static const char *without_prefix(const char *name, const char *prefix)
{
	if (prefix)
		return text__starts_with(name, prefix) ? name + strlen(prefix) : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(usual_prefixes); i++) {
		if (text__starts_with(name, usual_prefixes[i]))
			return name + strlen(usual_prefixes[i]);
	}
	return name;
}

static void offer_symbol(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct search *search = context;
	const char *bare = without_prefix(name, search->prefix);

	if ((symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC) && IS_AMONG(name, copiers))
		VEC_PUSH(&search->symbols->copiers, symbol->address);
	if (symbol->type != STT_FUNC)
		return;
	search->has_own_operators |= IS_AMONG(name, signs_of_own_operators);
	for (size_t i = 0; name[0] == '_' && i < ARRAY_SIZE(operators); i++) {
		if (text__starts_with(name, operators[i].name) &&
		    IS_AMONG(name + strlen(operators[i].name), operator_endings))
			add_function(&search->operators, (struct allocator_function){
								 operators[i].name, symbol->address,
								 operators[i].kind });
	}
	for (size_t i = 0; bare && i < ARRAY_SIZE(c_functions); i++) {
		if (bare[0] != c_functions[i].name[0] || !is_named(bare, c_functions[i].name))
			continue;
		add_function(search->symbols,
			     (struct allocator_function){ c_functions[i].name, symbol->address,
							  c_functions[i].kind });
		if (i == 0)
			search->symbols->malloc_address = symbol->address;
	}
}

void allocator_symbols__read(struct allocator_symbols *symbols, const struct elf_file *elf,
			     const char *prefix)
{
	struct search search = { symbols, .prefix = prefix };

	elf_symbols__walk_named(elf, SHT_DYNSYM, BINARY_MAX_NAME_BYTES, offer_symbol, &search);
	elf_symbols__walk_named(elf, SHT_SYMTAB, BINARY_MAX_NAME_BYTES, offer_symbol, &search);
	VEC_FOR_EACH(&search.operators.functions, function) {
		if (search.has_own_operators)
			add_function(symbols, *function);
	}
	allocator_symbols__done(&search.operators);
}

void allocator_symbols__done(struct allocator_symbols *symbols)
{
	VEC_DONE(&symbols->functions);
	VEC_DONE(&symbols->copiers);
}
