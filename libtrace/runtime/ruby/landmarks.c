#include "libtrace/runtime/ruby/landmarks.h"

#include "libtrace/elf/elf_file.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/unwind/insn.h"
#include "libtrace/unwind/unwind_table.h"

/* vm_exec_core() has a case for every instruction. Nothing else near it is half as large. */
#define MIN_CORE_BYTES 12288
#define MAX_CALLER_BYTES 8192
#define MAX_CALLEES 64
#define MAX_DATA_BYTES (1 << 20)
/* How many IDs exist before Ruby starts: 238 in 3.1, and 251 in 4.0. */
#define MIN_BUILT_IN_IDS 230
#define MAX_BUILT_IN_IDS 255

static struct offset_range function_at(struct unwind_table *table, uint64_t offset)
{
	uint64_t start;

	if (unwind_table__function_start(table, offset, &start) || start != offset)
		return (struct offset_range){};
	return (struct offset_range){ start, function_parts__end(table, start) };
}

/* Returns how many other functions it calls or jumps to directly. */
static size_t find_callees(const struct elf_file *elf, struct unwind_table *table, uint64_t offset,
			   struct offset_range callees[MAX_CALLEES])
{
	struct offset_range caller = function_at(table, offset);
	size_t size = caller.end - caller.start, count = 0;
	OWNED_MEM uint8_t *code = elf_file__load(elf, offset, size, MAX_CALLER_BYTES);

	for (size_t at = 0; code && at < size && count < MAX_CALLEES;) {
		struct insn insn = insn__decode((struct cursor){
			.bytes = code + at, .size = size - at, .address = offset + at });

		at += insn.size;
		if (!insn.target || insn.target - offset < size)
			continue;
		callees[count] = function_at(table, insn.target);
		count += callees[count].end != 0;
	}
	return count;
}

struct offset_range ruby_landmarks__core(const struct elf_file *elf, struct unwind_table *table,
					 uint64_t offset)
{
	struct offset_range callees[MAX_CALLEES], core = {};

	for (size_t i = find_callees(elf, table, offset, callees); i--;) {
		if (callees[i].end - callees[i].start > core.end - core.start)
			core = callees[i];
	}
	return core.end - core.start >= MIN_CORE_BYTES ? core : (struct offset_range){};
}

struct offset_range ruby_landmarks__loop(const struct elf_file *elf, struct unwind_table *table,
					 uint64_t offset)
{
	struct offset_range callees[MAX_CALLEES], loop = {};

	for (size_t i = find_callees(elf, table, offset, callees); i--;) {
		if (callees[i].start == loop.start ||
		    !ruby_landmarks__core(elf, table, callees[i].start).end)
			continue;
		if (loop.end)
			return (struct offset_range){};
		loop = callees[i];
	}
	return loop;
}

/* ruby_global_symbols is the number of IDs, then two pointers that start as zeroes. */
uint64_t ruby_landmarks__id_names(const struct elf_file *elf)
{
	const struct elf_section *section = elf_file__section_named(elf, ".data");
	OWNED_MEM uint64_t *words = elf_file__load_section(elf, section, MAX_DATA_BYTES);
	uint64_t found = 0;

	for (size_t i = 0; words && i + 3 <= section->size / sizeof(*words); i++) {
		if (words[i] < MIN_BUILT_IN_IDS || words[i] > MAX_BUILT_IN_IDS || words[i + 1] ||
		    words[i + 2])
			continue;
		if (found)
			return 0;
		found = section->address + (i + 2) * sizeof(*words);
	}
	return found;
}
