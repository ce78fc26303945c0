/*
 * Where a user function's arguments are, and what they are. The calling convention gives the
 * places, unless a compiler has changed the parameters. DWARF gives those places, and all types.
 */
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/points/go_convention.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/probe/values/signature.h"
#include "libtrace/sym/debug_file.h"

#define INTEGER_REGISTERS (ARCH_X86_64 ? 6 : 8)
#define FLOAT_REGISTERS 8
#define NEEDS_DWARF "only debug information can say where it is, and none was found"

struct function_key {
	struct maps_identity file;
	struct file_version version;
	uint64_t address;
};

struct function_facts {
	bool is_exported; /* so it has callers that the compiler could not change */
	bool was_looked_up;
	struct signature signature;
};

/* A file is read once for all of its points, however many processes map it. */
static struct table known_functions = { .key_size = sizeof(struct function_key),
					.value_size = sizeof(struct function_facts) };

static struct function_key key_of(const struct binary *binary, uint64_t address)
{
	struct guarded_file *file = elf_file__source(binary->elf);
	struct function_key key = { .address = address };

	if (!file || guarded_file__maps_identity(file, &key.file) ||
	    guarded_file__version(file, &key.version))
		key.file = (struct maps_identity){ .inode = (uintptr_t)binary };
	return key;
}

static void note_export(void *context, const struct elf_symbol *symbol)
{
	struct function_key *key = context;

	if (symbol->binding == STB_LOCAL || symbol->section == SHN_UNDEF)
		return;
	key->address = symbol->address;

	struct function_facts *facts = table__find(&known_functions, key);

	if (facts)
		facts->is_exported = true;
}

static void add_functions(const struct probe_points *points, const struct binary *binary,
			  struct function_key key)
{
	struct elf_symbols symbols;

	VEC_FOR_EACH(&points->all, point) {
		key.address = point->address;
		if (point->binary == binary)
			table__insert(&known_functions, &key, NULL);
	}
	if (elf_symbols__open(&symbols, binary->elf, SHT_SYMTAB) ||
	    elf_symbols__open(&symbols, binary->elf, SHT_DYNSYM))
		elf_symbols__walk(&symbols, note_export, &key);
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void look_up_functions(const struct probe_points *points, const struct binary *binary,
			      struct function_key key)
{
	struct debug_file debug = { .files = points->files,
				    .mapping = &binary->mapping,
				    .stripped = binary->elf };
	VEC(uint64_t) addresses = {};

	VEC_FOR_EACH(&points->all, point) {
		if (point->binary == binary)
			VEC_PUSH(&addresses, point->address);
	}
	VEC_SORT(&addresses, compare_addresses);
	if (binary->mapping.tgid)
		debug_file__search_target(&debug, true);

	const struct elf_file *dwarf =
		elf_file__has_dwarf(binary->elf) ? binary->elf : debug_file__get(&debug);
	OWNED_MEM struct signature *signatures = mem__alloc(addresses.count, sizeof(*signatures));

	if (elf_file__has_dwarf(dwarf) &&
	    !signatures__read(dwarf, debug_file__supplement(&debug, dwarf), addresses.items,
			      addresses.count, signatures)) {
		memset(signatures, 0, addresses.count * sizeof(*signatures));
		if (!signals__received())
			log_warn(
				"the debug information of %s is damaged, or too large for the memory to spare; values are read as if it had none",
				binary->path);
	}
	/* Backwards, since only the first of equal addresses is answered. */
	for (size_t i = addresses.count; i--;) {
		key.address = addresses.items[i];

		struct function_facts *facts = table__insert(&known_functions, &key, NULL);

		facts->was_looked_up = true;
		facts->signature = signatures[i];
	}
	debug_file__done(&debug);
	VEC_DONE(&addresses);
}

/* NULL if DWARF could add nothing. */
static const struct signature *signature_of(const struct probe_points *points,
					    const struct probe_point *entry, bool is_needed)
{
	struct function_key key = key_of(entry->binary, entry->address);

	if (!table__find(&known_functions, &key))
		add_functions(points, entry->binary, key);

	const struct function_facts *facts = table__insert(&known_functions, &key, NULL);

	if (facts->is_exported && !is_needed)
		return NULL;
	if (!facts->was_looked_up)
		look_up_functions(points, entry->binary, key);
	facts = table__insert(&known_functions, &key, NULL);
	return facts->signature.is_known ? &facts->signature : NULL;
}

/* An exit has its function's symbol. Of static functions that share one, it is in the nearest. */
static const struct probe_point *entry_of(const struct probe_points *points,
					  const struct probe_point *point)
{
	const struct probe_point *entry = NULL;

	VEC_FOR_EACH(&points->all, other) {
		if (other->binary == point->binary && other->symbol == point->symbol &&
		    (!entry || point->address - other->address < point->address - entry->address))
			entry = other;
	}
	return entry ?: point;
}

static bool is_integer(const struct parameter *parameter)
{
	return (parameter->kind == KIND_SIGNED || parameter->kind == KIND_UNSIGNED) &&
	       parameter->size >= 1 && parameter->size <= sizeof(uint64_t);
}

/* The rest of an int's register holds anything. */
static void apply_declared_type(const struct parameter *parameter, struct probe_argument *argument)
{
	if (!is_integer(parameter))
		return;
	argument->fetch.size = parameter->size;
	argument->fetch.is_signed = parameter->kind == KIND_SIGNED;
	argument->style = argument->fetch.is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
}

/* Returns why it cannot be read, or NULL. */
static const char *locate(const struct parameter *parameter, uint64_t entry,
			  struct probe_fetch *fetch)
{
	if (parameter->place == PLACE_CONSTANT)
		*fetch = (struct probe_fetch){ .source = SOURCE_CONSTANT,
					       .displacement = (int64_t)parameter->number,
					       .size = sizeof(uint64_t) };
	else if (parameter->place == PLACE_ADDRESS && parameter->number)
		*fetch = probe_fetch__of_distance(ARCH_ELF_MACHINE,
						  (int64_t)(parameter->number - entry));
	else if (parameter->place == PLACE_STACK)
		*fetch = probe_fetch__of_stack(ARCH_ELF_MACHINE, (int64_t)parameter->number);
	else if (parameter->place != PLACE_REGISTER ||
		 !probe_fetch__of_dwarf_register(fetch, ARCH_ELF_MACHINE, parameter->number))
		return "the compiler has optimised it away";
	return NULL;
}

static bool is_countable(const struct parameter *parameter)
{
	return is_integer(parameter) || parameter->kind == KIND_POINTER;
}

/* From the position `first` on. Positions count integers and pointers, as they do without DWARF. */
static void place_from_dwarf(struct probe_arguments *arguments, const struct signature *signature,
			     uint64_t entry, size_t first)
{
	const char *obstacle = "its debug information lists no such argument";
	size_t position = 0;

	for (size_t i = 0; i < signature->count && position < arguments->count; i++) {
		const struct parameter *parameter = &signature->parameters[i];
		struct probe_argument *argument = &arguments->items[position];

		if (parameter->kind == KIND_FLOAT)
			continue;
		if (!is_countable(parameter)) {
			obstacle = "it is, or comes after, a large value";
			break;
		}
		if (position++ >= first)
			argument->obstacle = locate(parameter, entry, &argument->fetch);
		apply_declared_type(parameter, argument);
	}
	while (position < arguments->count)
		arguments->items[position++].obstacle = obstacle;
}

/* Up to where the positions stop being certain. */
static void type_from_dwarf(struct probe_arguments *arguments, const struct signature *signature)
{
	/* x86-64 may pass the address for a large result ahead of the arguments. */
	if (signature->result.kind == KIND_COMPOUND && ARCH_X86_64)
		return;
	for (size_t i = 0, position = 0, floats = 0;
	     i < signature->count && position < arguments->count; i++) {
		const struct parameter *parameter = &signature->parameters[i];

		if (parameter->kind == KIND_FLOAT && ++floats <= FLOAT_REGISTERS)
			continue;
		if (!is_countable(parameter))
			return;
		apply_declared_type(parameter, &arguments->items[position++]);
	}
}

/*
 * LLVM removes parameters from a static function and leaves its name alone. Such a parameter has
 * no place on entry, or is a constant. Returns whether there is a sign of that, and from which
 * position.
 */
static bool is_changed_by_llvm(const struct signature *signature, size_t *ret_position)
{
	*ret_position = 0;
	for (size_t i = 0; signature->is_from_llvm && i < signature->count; i++) {
		const struct parameter *parameter = &signature->parameters[i];

		if (parameter->kind == KIND_FLOAT)
			continue;
		if (parameter->place == PLACE_NOWHERE || parameter->place == PLACE_CONSTANT ||
		    parameter->place == PLACE_ADDRESS ||
		    (parameter->place == PLACE_LATER && *ret_position < INTEGER_REGISTERS)) {
			if (signature->result.kind == KIND_COMPOUND)
				*ret_position = 0;
			return true;
		}
		++*ret_position;
	}
	*ret_position = 0;
	return signature->is_marked_changed;
}

static bool is_exported(const struct probe_point *entry)
{
	struct function_key key = key_of(entry->binary, entry->address);
	const struct function_facts *facts = table__find(&known_functions, &key);

	return facts && facts->is_exported;
}

static void refine_c_function(struct probe_arguments *arguments, bool wants_types)
{
	const struct probe_point *entry = entry_of(arguments->points, arguments->point);
	bool is_clone = probe_arguments__note_clone(arguments, entry->symbol, NEEDS_DWARF);
	const struct signature *signature =
		signature_of(arguments->points, entry, is_clone || wants_types);
	size_t first = 0;

	if (!signature)
		return;
	if (is_clone || (!is_exported(entry) && is_changed_by_llvm(signature, &first))) {
		place_from_dwarf(arguments, signature, entry->address, first);
		if (!is_clone)
			arguments->result.obstacle = RESULT_MAY_BE_REMOVED;
	} else if (wants_types) {
		type_from_dwarf(arguments, signature);
	}
	if (signature->result.kind == KIND_FLOAT)
		arguments->result.obstacle =
			"it is in a floating-point register, which the kernel does not show to probes";
	if (wants_types)
		apply_declared_type(&signature->result, &arguments->result);
}

static void refine_in_go_program(struct probe_arguments *arguments, bool wants_types)
{
	const struct probe_point *entry = entry_of(arguments->points, arguments->point);
	struct probe_points *points = arguments->points;
	enum calling_convention convention;
	bool is_known =
		go_convention__find(entry->binary, entry->symbol, entry->address, &convention);

	probe_arguments__of_convention(arguments, ARCH_ELF_MACHINE, convention);
	arguments->points = points;
	arguments->point = entry;
	if (convention == CALLS_C)
		refine_c_function(arguments, wants_types);
	if (is_known)
		return;
	arguments->result.obstacle = "it is Go assembly, and no symbol says how that is called";
	for (size_t i = 0; i < arguments->count; i++)
		arguments->items[i].obstacle = arguments->result.obstacle;
}

void probe_points__describe_function(struct probe_points *points, const struct probe_point *point,
				     struct probe_arguments *arguments)
{
	bool is_go = point->binary->is_go;

	/* That has the most positions of a Go program's conventions. */
	probe_arguments__of_convention(arguments, ARCH_ELF_MACHINE,
				       is_go ? CALLS_GO_STACK : CALLS_C);
	arguments->refine = is_go ? refine_in_go_program : refine_c_function;
	arguments->points = points;
	arguments->point = point;
}
