#include "libtrace/sys/kallsyms.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/sorted.h"
#include "libtrace/base/text.h"

/* kallsyms gives no sizes. These bound a function by what follows it: its own module, or not. */
#define MAX_ENCLOSED_BYTES (512 << 10)
#define MAX_LAST_BYTES (64 << 10)
#define MAX_NAME_BYTES (256 << 20)
/* More than any source file of the kernel has. */
#define NEARBY_SYMBOLS 4096

struct kallsyms_symbol {
	uint64_t address;
	uint32_t name;	 /* an offset in names, which also tells the order in the file */
	uint16_t module; /* an index plus one, or 0 */
	uint8_t pad_size;
	bool is_function; /* or else only the end of the one before */
};

struct line {
	uint64_t address;
	char type;
	const char *name, *module;
};

struct parser {
	struct kallsyms *table;
	uint64_t pad_address; /* of the last __pfx_ or __cfi_ symbol */
	bool unsorted;
};

/* "ffffffffc0001000 t name\t[module]" */
static bool split_line(char *text, struct line *ret_line)
{
	char *rest;

	ret_line->address = strtoull(text, &rest, 16);
	if (rest == text || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	ret_line->type = rest[1];
	ret_line->name = rest + 3;
	ret_line->module = NULL;

	rest += 3 + strcspn(rest + 3, " \t\n");
	char *module = strchr(rest, '[');
	*rest = '\0';
	if (module) {
		module[strcspn(module, "]")] = '\0';
		ret_line->module = module + 1;
	}
	return ret_line->name[0];
}

static uint32_t add_name(struct kallsyms *table, const char *name)
{
	size_t offset = table->names.count, size = strlen(name) + 1;

	VEC_RESERVE(&table->names, size);
	memcpy(table->names.items + offset, name, size);
	table->names.count += size;
	return offset;
}

/* A module's symbols come together. */
static uint16_t add_module(struct kallsyms *table, const char *name)
{
	size_t count = table->modules.count;

	if (!name)
		return 0;
	if (!count || strcmp(table->names.items + table->modules.items[count - 1], name) != 0)
		VEC_PUSH(&table->modules, add_name(table, name));
	return table->modules.count;
}

static bool is_section_label(const char *name)
{
	return name[0] == '_' &&
	       (text__ends_with(name, "_text_start") || text__ends_with(name, "_text_end") ||
		!strcmp(name, "_etext") || !strcmp(name, "_einittext"));
}

bool kallsyms__is_pad(const char *name)
{
	return text__starts_with(name, "__pfx_") || text__starts_with(name, "__cfi_");
}

/* These lie within functions. */
static bool is_assembler_label(const char *name)
{
	return name[0] == '$' || text__starts_with(name, ".L");
}

bool kallsyms__may_be_function(const char *name)
{
	return !kallsyms__is_pad(name) && !is_assembler_label(name) && !is_section_label(name);
}

bool kallsyms__is_version_of(const char *symbol, const char *name)
{
	if (!text__starts_with(symbol, name))
		return false;

	const char *suffix = symbol + strlen(name);

	return !*suffix || (*suffix == '.' && !strstr(suffix, ".cold"));
}

static void add_line(struct parser *parser, const struct line *line)
{
	struct kallsyms *table = parser->table;
	size_t count = table->symbols.count;
	const struct kallsyms_symbol *last = count ? &table->symbols.items[count - 1] : NULL;

	/* Half of all lines on some kernels. */
	if (kallsyms__is_pad(line->name)) {
		parser->pad_address = line->address;
		return;
	}
	if (is_assembler_label(line->name))
		return;

	bool is_function = strchr("tTwW", line->type) && !is_section_label(line->name);
	if (!is_function && !line->module && (!last || !last->is_function))
		return;

	uint64_t pad_size = line->address - parser->pad_address;
	struct kallsyms_symbol symbol = {
		.address = line->address,
		.module = add_module(table, line->module),
		.name = add_name(table, is_function ? line->name : ""),
		.pad_size = is_function && pad_size <= KALLSYMS_MAX_PAD_BYTES ? pad_size : 0,
		.is_function = is_function,
	};
	parser->unsorted |= last && last->address > symbol.address;
	table->has_addresses |= is_function && symbol.address;
	VEC_PUSH(&table->symbols, symbol);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct kallsyms_symbol *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

static int parse(struct kallsyms *table, FILE *file, const atomic_bool *cancelled, const char *goal)
{
	struct parser parser = { .table = table };
	OWNED_MEM char *text = NULL;
	size_t capacity = 0, enough = SIZE_MAX;
	struct line line;

	kallsyms__done(table);
	while (getline(&text, &capacity, file) > 0 && !(cancelled && atomic_load(cancelled)) &&
	       table->names.count < MAX_NAME_BYTES && table->modules.count < UINT16_MAX &&
	       table->symbols.count < enough) {
		if (!split_line(text, &line))
			continue;
		add_line(&parser, &line);
		if (goal && kallsyms__is_version_of(line.name, goal))
			enough = table->symbols.count + NEARBY_SYMBOLS;
	}

	int err = ferror(file) ? -errno : 0;
	if (parser.unsorted)
		VEC_SORT(&table->symbols, compare_symbols);
	return err;
}

int kallsyms__parse(struct kallsyms *table, FILE *file, const atomic_bool *cancelled)
{
	return parse(table, file, cancelled, NULL);
}

int kallsyms__parse_past(struct kallsyms *table, FILE *file, const char *name)
{
	return parse(table, file, NULL, name);
}

void kallsyms__done(struct kallsyms *table)
{
	VEC_DONE(&table->symbols);
	VEC_DONE(&table->names);
	VEC_DONE(&table->modules);
	table->has_addresses = false;
}

static struct kallsyms_match describe(const struct kallsyms *table,
				      const struct kallsyms_symbol *symbol)
{
	struct kallsyms_match match = { .name = table->names.items + symbol->name };

	if (symbol->module)
		match.module = table->names.items + table->modules.items[symbol->module - 1];
	if (!table->has_addresses)
		return match;

	size_t next = VEC_COUNT_UP_TO(&table->symbols, symbol->address);
	uint64_t gap = UINT64_MAX - symbol->address;
	if (next < table->symbols.count) {
		gap = table->symbols.items[next].address - symbol->address;
		match.is_enclosed = table->symbols.items[next].module == symbol->module &&
				    gap <= MAX_ENCLOSED_BYTES;
	}
	match.start = symbol->address;
	match.end = match.start + (match.is_enclosed ? gap : MIN(gap, MAX_LAST_BYTES));
	return match;
}

/*
 * Of the functions at one address, the first, which is the one that the kernel prints. But a
 * system call with no arguments shares its code with its 32-bit twin, which is seldom the caller.
 */
static const struct kallsyms_symbol *choose_alias(const struct kallsyms *table, uint64_t address)
{
	const struct kallsyms_symbol *chosen = NULL;

	for (size_t i = VEC_COUNT_UP_TO(&table->symbols, address);
	     i-- > 0 && table->symbols.items[i].address == address;) {
		const struct kallsyms_symbol *symbol = &table->symbols.items[i];

		if (symbol->is_function &&
		    !(chosen &&
		      text__starts_with(table->names.items + symbol->name, KALLSYMS_COMPAT_PREFIX)))
			chosen = symbol;
	}
	return chosen;
}

bool kallsyms__at(const struct kallsyms *table, uint64_t address, struct kallsyms_match *ret_match)
{
	if (!table->has_addresses)
		return false;

	const struct kallsyms_symbol *symbols = table->symbols.items;
	size_t next = VEC_COUNT_UP_TO(&table->symbols, address);
	/* A cold function has no pad: the last one before it is then another's, past a symbol. */
	bool in_pad = next < table->symbols.count &&
		      symbols[next].address - address <= symbols[next].pad_size &&
		      (!next ||
		       symbols[next].address - symbols[next - 1].address >= symbols[next].pad_size);
	if (!in_pad && !next)
		return false;

	const struct kallsyms_symbol *symbol =
		choose_alias(table, symbols[in_pad ? next : next - 1].address);
	if (!symbol)
		return false;
	*ret_match = describe(table, symbol);
	return address < ret_match->end;
}

bool kallsyms__next(const struct kallsyms *table, const char *prefix, size_t *position,
		    struct kallsyms_match *ret_match)
{
	size_t length = strlen(prefix);

	while (*position < table->symbols.count) {
		const struct kallsyms_symbol *symbol = &table->symbols.items[(*position)++];

		if (symbol->is_function &&
		    strncmp(table->names.items + symbol->name, prefix, length) == 0) {
			*ret_match = describe(table, symbol);
			return true;
		}
	}
	return false;
}
