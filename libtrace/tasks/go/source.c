#include "libtrace/tasks/go/source.h"

#include <limits.h>

#define MAX_INLINED_CALLS 64
#define VALUES_OF_INLINING 2
#define DATA_OF_INLINING 3
#define NONE UINT32_MAX

/* Words of the table's header. */
#define HEADER_UNITS 5
#define HEADER_FILES 6

/* Words of 32 bits in a function's record. Its tables' offsets follow it. */
enum {
	RECORD_FILES = 5,
	RECORD_LINES,
	RECORD_VALUE_COUNT,
	RECORD_UNIT,
};

static uint32_t word_at_offset(const struct go_source *source, uint64_t offset, uint64_t index)
{
	uint32_t word;

	return elf_file__read(source->elf, offset + index * sizeof(word), &word, sizeof(word))
		       ? NONE
		       : word;
}

static uint32_t record_word(const struct go_source *source, const struct go_function *function,
			    uint64_t index)
{
	return word_at_offset(source, function->record_offset, index);
}

/* In the file. */
static uint64_t part_offset(const struct go_source *source, size_t header_word)
{
	uint64_t header = gopclntab__offset(source->table), offset = 0;

	elf_file__read(source->elf, header + header_word * sizeof(offset), &offset, sizeof(offset));
	return header + offset;
}

static int32_t value_at(const struct go_source *source, const struct go_function *function,
			uint64_t record_index, uint64_t address)
{
	return gopclntab__value(source->table, function,
				record_word(source, function, record_index), address);
}

static char *load_file(const struct go_source *source, const struct go_function *function,
		       uint64_t address)
{
	int32_t number = value_at(source, function, RECORD_FILES, address);

	if (number < 0)
		return NULL;

	uint32_t offset =
		word_at_offset(source, part_offset(source, HEADER_UNITS),
			       (uint64_t)record_word(source, function, RECORD_UNIT) + number);

	return offset == NONE ? NULL
			      : elf_file__load_string(source->elf,
						      part_offset(source, HEADER_FILES) + offset,
						      PATH_MAX);
}

struct inlined_call {
	uint32_t name_offset;
	uint32_t site; /* an instruction that has the call's own line, from the function's start */
};

static bool find_inlined(const struct go_source *source, const struct go_function *function,
			 uint64_t address, struct inlined_call *ret_call)
{
	/* Go 1.20 added a word to the record, and took one from each call. */
	bool is_old = source->layout->minor < 20;
	uint64_t record_words = is_old ? 10 : 11, call_bytes = is_old ? 20 : 16;
	uint32_t value_count = record_word(source, function, RECORD_VALUE_COUNT);
	uint32_t data_count = record_word(source, function, record_words - 1) >> 24;

	if (value_count <= VALUES_OF_INLINING || data_count <= DATA_OF_INLINING)
		return false;

	int32_t index = value_at(source, function, record_words + VALUES_OF_INLINING, address);
	uint32_t calls =
		record_word(source, function, record_words + value_count + DATA_OF_INLINING);

	return index >= 0 && calls != NONE &&
	       elf_file__read_at(source->elf,
				 source->layout->function_data + calls + index * call_bytes +
					 (is_old ? 12 : 4),
				 ret_call, sizeof(*ret_call));
}

void go_source__visit(const struct go_source *source, const struct go_function *function,
		      uint64_t address, go_source_visitor *visit, void *context)
{
	for (int depth = 0;; depth++) {
		struct inlined_call call = {};
		bool is_inlined =
			depth < MAX_INLINED_CALLS && find_inlined(source, function, address, &call);
		struct go_function named = { .name_offset = is_inlined ? call.name_offset
								       : function->name_offset };
		int32_t line =
			source->wants_lines ? value_at(source, function, RECORD_LINES, address) : 0;
		OWNED_MEM char *name = gopclntab__name(source->table, &named);
		OWNED_MEM char *file = line > 0 ? load_file(source, function, address) : NULL;

		if (name)
			visit(context, name, is_inlined, file, file ? line : 0);
		if (!is_inlined)
			return;
		address = function->start + call.site;
	}
}
