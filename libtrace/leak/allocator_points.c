/* The entries and exits of an allocator's functions. */
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/elf/elf_plt.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/leak/allocator.h"
#include "libtrace/leak/allocator_symbols.h"
#include "libtrace/probe/code/exits.h"
#include "libtrace/probe/code/uprobe_limits.h"
#include "libtrace/sym/debug_file.h"

struct allocator {
	struct probe_points *points;
	const struct binary *binary;
	struct code_reader *reader;
	const struct allocator_symbols *symbols;
};

struct export
{
	const char *name;
	uint64_t address;
};

static void offer_export(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct export *export = context;

	if (symbol->type == STT_FUNC && !strcmp(name, export->name))
		export->address = symbol->address;
}

static bool is_copier(const struct allocator *allocator, uint64_t address, const char *name)
{
	VEC_FOR_EACH(&allocator->symbols->copiers, copier) {
		if (*copier == address)
			return true;
	}
	return name && (!strcmp(name, "memset") || !strcmp(name, "memcpy"));
}

/*
 * calloc may end in a jump to memset, whose returns are far too busy to probe. The block is its
 * argument, so the jump will do. And a library may reach its own functions through the PLT.
 */
static uint64_t guide_jump(void *context, const struct instruction *jump)
{
	const struct allocator *allocator = context;
	struct plt_stub stub = {};
	bool is_stub = elf_plt__find(allocator->binary->elf, jump->target, &stub);
	OWNED_MEM char *name = stub.name;
	struct export export = { name, jump->target };

	if (jump->flow == INSN_JUMP &&
	    is_copier(allocator, is_stub ? stub.resolver : jump->target, name))
		return 0;
	if (name)
		elf_symbols__walk_named(allocator->binary->elf, SHT_DYNSYM, BINARY_MAX_NAME_BYTES,
					offer_export, &export);
	return export.address;
}

/* Functions share their exits, and a second probe would only run the program twice. */
static void add_point(const struct allocator *allocator, struct probe_point_list *list,
		      const char *name, uint64_t address, enum allocator_site kind)
{
	struct probe_point point = { .name = name,
				     .symbol = name,
				     .address = address,
				     .binary = allocator->binary,
				     .tgid = allocator->binary->mapping.tgid,
				     .tag = kind,
				     .is_exit = kind > CALL_FREE };

	VEC_FOR_EACH(list, other) {
		if (other->binary == point.binary && other->address == address &&
		    other->tag == kind)
			return;
	}
	if (elf_file__code_offset(allocator->binary->elf, address, &point.offset))
		VEC_PUSH(list, point);
}

static void add_exits(struct allocator *allocator, const struct allocator_function *function)
{
	OWNED_EXITS exits =
		exits__find_guided(allocator->reader, function->address, guide_jump, allocator);

	if (exits.is_incomplete)
		log_debug("%s in %s may also end where no probe is", function->name,
			  allocator->binary->path);
	VEC_FOR_EACH(&exits.returns, address) {
		bool returns = code_reader__decode(allocator->reader, *address).flow == INSN_RETURN;

		add_point(allocator, &allocator->points->exits, function->name, *address,
			  returns ? EXIT_RETURN : EXIT_JUMP);
	}
}

static void add_function(struct allocator *allocator, const struct allocator_function *function)
{
	const struct elf_file *elf = allocator->binary->elf;
	struct probe_points *points = allocator->points;
	int distance =
		uprobe_limits__safe_distance(elf, function->address)
			?: uprobe_limits__cheap_distance(allocator->reader, elf, function->address);

	if (distance < 0) {
		points->unsafe_function = function->name;
		return;
	}
	/* With the exits, free is in place before any block is tracked. */
	add_point(allocator, function->kind == CALL_FREE ? &points->exits : &points->all,
		  function->name, function->address + distance, function->kind);
	if (function->kind != CALL_FREE)
		add_exits(allocator, function);
}

static void read_debug_file(struct allocator_symbols *symbols, struct target_files *files,
			    const struct binary *binary, const char *prefix)
{
	struct debug_file debug = { .files = files,
				    .mapping = &binary->mapping,
				    .stripped = binary->elf };

	if (binary->mapping.tgid)
		debug_file__search_target(&debug, false);
	allocator_symbols__read(symbols, debug_file__get(&debug), prefix);
	debug_file__done(&debug);
}

/* realloc frees too, so it goes in ahead of the others. */
static int realloc_first(const void *left, const void *right)
{
	const struct allocator_function *a = left, *b = right;

	return COMPARE(b->kind == CALL_REALLOC, a->kind == CALL_REALLOC);
}

void allocators__add_file(void *context, struct probe_points *points, const struct binary *binary)
{
	const struct allocators *allocators = context;
	OWNED_ALLOCATOR_SYMBOLS symbols = {};

	allocator_symbols__read(&symbols, binary->elf, allocators->prefix);
	if (!symbols.malloc_address)
		read_debug_file(&symbols, points->files, binary, allocators->prefix);
	if (!symbols.malloc_address)
		return;

	OWNED(code_reader) *reader = code_reader__new(binary->elf);
	struct allocator allocator = { points, binary, reader, &symbols };

	VEC_SORT(&symbols.functions, realloc_first);
	VEC_FOR_EACH(&symbols.functions, function)
		add_function(&allocator, function);
}
