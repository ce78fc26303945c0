#include "libtrace/sym/dwarf_lookup.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/base/text.h"
#include "libtrace/base/vec.h"

/* DWARF shrinks less than tenfold. A small section may do better. */
#define MAX_RATIO 100
#define ALWAYS_ALLOWED_BYTES (16 << 20)
#define MAX_NESTING 256

struct range {
	uint64_t start, end;
	Dwarf_Die die;
};

struct ranges {
	struct range *items;
	size_t count, capacity;
};

struct dwarf_lookup {
	struct ranges units;	/* our own index, since clang writes no .debug_aranges */
	struct table functions; /* a unit's offset to its functions' ranges */
};

static bool has_compression_bomb(Elf *elf)
{
	uint64_t packed = 0, unpacked = 0;
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Chdr compression;

		if (!gelf_getshdr(section, &header))
			return true;
		/* Go wrote this older format up to 1.18: "ZLIB", then the size. */
		if (text__starts_with(elf_strptr(elf, names, header.sh_name) ?: "", ".zdebug")) {
			const Elf_Data *data = elf_rawdata(section, NULL);

			if (!data || !data->d_buf || data->d_size < 12)
				return true;
			memcpy(&compression.ch_size, (char *)data->d_buf + 4, 8);
			compression.ch_size = be64toh(compression.ch_size);
		} else if (!gelf_getchdr(section, &compression)) {
			continue;
		}
		packed += header.sh_size;
		unpacked += MIN(compression.ch_size, UINT32_MAX);
	}
	return unpacked > ALWAYS_ALLOWED_BYTES + packed * MAX_RATIO;
}

static Dwarf *open_dwarf(int fd)
{
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	Dwarf *dwarf = NULL;

	if (elf && !has_compression_bomb(elf))
		dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!dwarf)
		elf_end(elf);
	return dwarf;
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	/* Code that the linker dropped is left at address 0. */
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start && start < end)
			VEC_PUSH(ranges, (struct range){ start, end, *die });
	}
}

static int compare_ranges(const void *left, const void *right)
{
	return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

static int compare_address(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct range *range = item;

	return address < range->start ? -1 : address >= range->end;
}

static Dwarf_Die *die_at(const struct ranges *ranges, uint64_t address)
{
	struct range *range = ranges->count ? bsearch(&address, ranges->items, ranges->count,
						      sizeof(*range), compare_address)
					    : NULL;

	return range ? &range->die : NULL;
}

struct dwarf_lookup *dwarf_lookup__new(int fd, int supplement_fd)
{
	elf_version(EV_CURRENT);

	Dwarf *dwarf = open_dwarf(fd);
	if (!dwarf)
		return NULL;
	dwarf_setalt(dwarf, open_dwarf(supplement_fd));

	struct dwarf_lookup *lookup = MEM_NEW(struct dwarf_lookup);
	Dwarf_Die die;

	lookup->functions = TABLE_OF(Dwarf_Off, struct ranges);
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);)
		add_ranges(&lookup->units, &die);
	VEC_SORT(&lookup->units, compare_ranges);
	return lookup;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static void index_functions(struct ranges *ranges, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			add_ranges(ranges, &die);
		index_functions(ranges, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static Dwarf_Die *function_at(struct dwarf_lookup *lookup, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Off offset = dwarf_dieoffset(unit);
	bool added;
	struct ranges *ranges = table__insert(&lookup->functions, &offset, &added);

	if (added) {
		index_functions(ranges, unit, 0);
		VEC_SORT(ranges, compare_ranges);
	}
	return die_at(ranges, address);
}

/* Steps into the child that holds the address: a block or an inlined call. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die die;

	if (dwarf_child(scope, &die))
		return false;
	do {
		if (dwarf_haspc(&die, address) > 0) {
			*scope = die;
			return true;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static const char *symbol_of(Dwarf_Die *die)
{
	static const int names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	Dwarf_Attribute attribute;
	const char *name = NULL;

	for (size_t i = 0; !name && i < ARRAY_SIZE(names); i++)
		name = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
	return name ?: "";
}

/* Where an inlined function was called, which is the place that its caller has reached. */
static void locate_call(Dwarf_Die *unit, Dwarf_Die *inlined, struct source_frame *caller)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return;
	caller->file = dwarf_filesrc(files, file, NULL, NULL) ?: "";
	caller->line = line;
}

static void locate_leaf(Dwarf_Die *unit, uint64_t address, struct source_frame *leaf)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (row && dwarf_lineno(row, &line) == 0) {
		leaf->file = dwarf_linesrc(row, NULL, NULL) ?: "";
		leaf->line = line;
	}
}

void dwarf_lookup__find(struct dwarf_lookup *lookup, uint64_t address, struct source_frames *out)
{
	Dwarf_Die *unit = die_at(&lookup->units, address);
	Dwarf_Die *function = unit ? function_at(lookup, unit, address) : NULL;
	struct source_frame chain[SOURCE_MAX_FRAMES]; /* outermost first */
	Dwarf_Die scope = function ? *function : (Dwarf_Die){};
	bool reached_leaf = true;
	size_t count = 0;

	out->count = 0;
	if (!unit)
		return;

	chain[count++] = (struct source_frame){ function ? symbol_of(function) : "", "", 0 };
	for (int depth = 0; function && reached_leaf && depth < MAX_NESTING; depth++) {
		if (!descend(&scope, address))
			break;
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		locate_call(unit, &scope, &chain[count - 1]);
		reached_leaf = count < SOURCE_MAX_FRAMES;
		if (reached_leaf)
			chain[count++] = (struct source_frame){ symbol_of(&scope), "", 0 };
	}
	if (reached_leaf)
		locate_leaf(unit, address, &chain[count - 1]);

	while (count)
		out->frames[out->count++] = chain[--count];
}
