#include "libtrace/tasks/go/layout.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/elf_relocations.h"
#include "libtrace/tasks/go/references.h"
#include "libtrace/tasks/go/types.h"

#define WORD sizeof(uint64_t)
#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_INLINE_STRINGS 2
#define MAX_CODE_BYTES 8192
#define MAX_SEARCHED_FUNCTIONS 200000
#define MAX_SEARCHED_BYTES (256 << 20)

/* Words of runtime.moduledata in Go 1.19. Go 1.20 put two more before the last two. */
#define MODULE_FUNCTION_COUNT 17
#define MODULE_TYPES 35
#define MODULE_FUNCTION_DATA 38

struct build_info {
	char magic[14];
	uint8_t pointer_size, flags;
	char unused[16];
	uint8_t length;
};

bool go_layout__read_release(const struct elf_file *elf, char ret_release[static GO_RELEASE_BYTES])
{
	const struct elf_section *section = elf_file__section_named(elf, ".go.buildinfo");
	struct build_info info;

	memset(ret_release, 0, GO_RELEASE_BYTES);
	if (!section)
		return elf_file__section_named(elf, ".gopclntab");
	/* Before Go 1.18 it lay elsewhere. */
	if (elf_file__read_at(elf, section->address, &info, sizeof(info)) &&
	    memcmp(info.magic, BUILD_INFO_MAGIC, sizeof(info.magic)) == 0 &&
	    info.flags & BUILD_INFO_INLINE_STRINGS)
		elf_file__read_at(elf, section->address + sizeof(info) + (info.length >> 7),
				  ret_release, MIN(info.length, GO_RELEASE_BYTES - 1));
	return true;
}

/* Its first word points to the function table, whose length it gives twice. */
static uint64_t find_module(const struct elf_file *elf, uint64_t header)
{
	const struct elf_section *section = elf_file__section_named(elf, ".go.module")
						    ?: elf_file__section_named(elf, ".noptrdata");
	uint64_t size = section ? MIN(section->size, MAX_SEARCHED_BYTES) : 0;
	uint64_t words[2048], length = 0, previous = 0;
	int attempts = 16;

	elf_file__read_at(elf, header + WORD, &length, WORD);
	length++;
	for (uint64_t done = 0; done < size && attempts > 0; done += sizeof(words)) {
		size_t count = MIN(sizeof(words), size - done) / WORD;

		if (elf_file__read(elf, section->offset + done, words, count * WORD))
			return 0;
		for (size_t i = 0; i < count; previous = words[i++]) {
			uint64_t at =
				section->address + done + (i - 1 - MODULE_FUNCTION_COUNT) * WORD;

			if (words[i] == length && previous == length && attempts-- > 0 &&
			    elf_relocations__pointer(elf, at) == header)
				return at;
		}
	}
	return 0;
}

/* The runtime's functions that lead to its data. */
struct clues {
	struct go_references list, type, reasons;
};

static struct go_references *clue_in(struct clues *clues, const char *function)
{
	if (strcmp(function, "runtime.forEachG") == 0)
		return &clues->list;
	if (strcmp(function, "runtime.malg") == 0)
		return &clues->type;
	/* The first is inlined into the second, unless that was turned off. */
	if (strcmp(function, "runtime.waitReason.String") == 0 ||
	    strcmp(function, "runtime.goroutineheader") == 0)
		return &clues->reasons;
	return NULL;
}

static void find_clues(const struct elf_file *elf, const struct gopclntab *table,
		       struct clues *clues)
{
	struct go_function function;
	uint8_t code[MAX_CODE_BYTES];

	for (size_t i = 0; i < MAX_SEARCHED_FUNCTIONS && gopclntab__function(table, i, &function) &&
			   !(clues->list.count && clues->type.count && clues->reasons.count);
	     i++) {
		OWNED_MEM char *name = gopclntab__name(table, &function);
		struct go_references *clue = name ? clue_in(clues, name) : NULL;
		size_t size = MIN(function.end - function.start, sizeof(code));

		if (clue && elf_file__read_at(elf, function.start, code, size))
			go_references__add(clue, elf_file__machine(elf),
					   (struct cursor){ code, size, function.start, false });
	}
}

/* It takes a lock, and loads a slice's address and length: at once, or in either order. */
static uint64_t find_list(const struct go_references *used)
{
	const uint64_t *at = used->addresses;

	if (used->count == 2)
		return at[1];
	if (used->count == 3 && MAX(at[1], at[2]) - MIN(at[1], at[2]) == WORD)
		return MIN(at[1], at[2]);
	return 0;
}

static bool read_offsets(const struct elf_file *elf, uint64_t type, struct go_offsets *offsets)
{
	enum {
		STACK,
		SAVED,
		SYSCALL_SP,
		SYSCALL_PC,
		STATUS,
		ID,
		REASON,
		SWITCHES
	};
	enum {
		SP,
		PC,
		SELF,
		LR
	};
	struct go_field g[] = {
		[STACK] = { .name = "stack", .size = 2 * WORD },
		[SAVED] = { .name = "sched" },
		[SYSCALL_SP] = { .name = "syscallsp", .size = WORD },
		[SYSCALL_PC] = { .name = "syscallpc", .size = WORD },
		[STATUS] = { .name = "atomicstatus", .size = 4 },
		[ID] = { .name = "goid", .size = WORD },
		[REASON] = { .name = "waitreason", .size = 1 },
		[SWITCHES] = { .name = "trackingSeq", .size = 1 },
	};
	struct go_field saved[] = {
		[SP] = { .name = "sp", .size = WORD },
		[PC] = { .name = "pc", .size = WORD },
		[SELF] = { .name = "g", .size = WORD },
		[LR] = { .name = "lr", .size = WORD },
	};
	uint32_t size = 0;

	if (!go_type__find_fields(elf, type, g, ARRAY_SIZE(g)) ||
	    !go_type__find_fields(elf, g[SAVED].type, saved, ARRAY_SIZE(saved)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(saved); i++) {
		saved[i].offset += g[SAVED].offset;
		size = MAX(size, saved[i].offset + saved[i].size);
	}
	for (size_t i = 0; i < ARRAY_SIZE(g); i++)
		size = MAX(size, g[i].offset + g[i].size);
	*offsets = (struct go_offsets){
		.size = size,
		.stack = g[STACK].offset,
		.sp = saved[SP].offset,
		.pc = saved[PC].offset,
		.lr = saved[LR].offset,
		.self = saved[SELF].offset,
		.syscall_sp = g[SYSCALL_SP].offset,
		.syscall_pc = g[SYSCALL_PC].offset,
		.status = g[STATUS].offset,
		.id = g[ID].offset,
		.reason = g[REASON].offset,
		.switches = g[SWITCHES].offset,
	};
	return true;
}

static bool find_offsets(const struct elf_file *elf, const struct go_references *used,
			 uint64_t types, struct go_offsets *offsets)
{
	for (size_t i = 0; i < used->count; i++) {
		if (go_type__is_struct(elf, types, used->addresses[i], "runtime.g"))
			return read_offsets(elf, used->addresses[i], offsets);
	}
	return false;
}

bool go_layout__read_reason(const struct go_layout *layout, const struct elf_file *elf,
			    uint8_t number, char ret_text[static GO_REASON_BYTES])
{
	uint64_t at = layout->reasons + 2 * WORD * number, length;

	memset(ret_text, 0, GO_REASON_BYTES);
	return elf_file__read_at(elf, at + WORD, &length, WORD) && length &&
	       length < GO_REASON_BYTES &&
	       elf_file__read_at(elf, elf_relocations__pointer(elf, at), ret_text, length);
}

/* The reasons are numbered anew in most releases, but the first has kept its place. */
static bool find_reasons(const struct elf_file *elf, const struct go_references *used,
			 struct go_layout *layout)
{
	char text[GO_REASON_BYTES];

	for (size_t i = 0; i < used->count; i++) {
		layout->reasons = used->addresses[i];
		if (go_layout__read_reason(layout, elf, 1, text) &&
		    strcmp(text, "GC assist marking") == 0)
			return true;
	}
	return false;
}

const char *go_layout__find(const struct elf_file *elf, const struct gopclntab *table,
			    const char *release, struct go_layout *layout)
{
	unsigned long minor =
		text__starts_with(release, "go1.") ? strtoul(release + 4, NULL, 10) : 0;
	struct clues clues = {};
	uint64_t header, module = 0;

	*layout = (struct go_layout){ .machine = elf_file__machine(elf), .minor = minor };
	if (minor < GO_OLDEST_MINOR || minor > GO_NEWEST_MINOR)
		return "only Go 1.19 to 1.26 can be read";
	if (!elf_file__is_64_bit(elf) ||
	    (layout->machine != EM_X86_64 && layout->machine != EM_AARCH64))
		return "only programs for x86-64 and arm64 can be read";
	if (table && elf_file__offset_to_address(elf, gopclntab__offset(table), &header))
		module = find_module(elf, header);
	if (!module)
		return "its table of functions is missing or altered";
	module += minor >= 20 ? 2 * WORD : 0;
	layout->function_data = elf_relocations__pointer(elf, module + MODULE_FUNCTION_DATA * WORD);

	find_clues(elf, table, &clues);
	layout->goroutines = find_list(&clues.list);
	if (!layout->goroutines)
		return "its list of goroutines was not found";
	if (!find_offsets(elf, &clues.type,
			  elf_relocations__pointer(elf, module + MODULE_TYPES * WORD), &layout->g))
		return "it does not describe its goroutines as Go does";
	return find_reasons(elf, &clues.reasons, layout) ? NULL
							 : "its names for waits were not found";
}
