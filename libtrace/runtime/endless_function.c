#include "libtrace/runtime/endless_function.h"

#include "libtrace/elf/elf_file.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/unwind/insn.h"
#include "libtrace/unwind/unwind_table.h"

#define MAX_FUNCTION_BYTES 4096
/* A walk that has gone astray soon ends. */
#define MAX_FALSE_WORDS 8

bool endless_function__holds(struct module *module, uint64_t offset)
{
	struct unwind_table *table = module__unwind_table(module);
	uint64_t start;

	if (!table || unwind_table__function_start(table, offset, &start))
		return false;

	size_t size = function_parts__end(table, start) - start;
	OWNED_MEM uint8_t *code =
		elf_file__load(module__elf(module), start, size, MAX_FUNCTION_BYTES);

	for (size_t at = 0; code && at < size;) {
		struct insn insn =
			insn__decode((struct cursor){ .bytes = code + at, .size = size - at });

		if (insn.flow == INSN_RETURN || insn.flow == INSN_INVALID)
			return false;
		at += insn.size;
	}
	return code;
}

static bool returns_to_own_start(struct module *module, uint64_t offset, uint64_t return_offset)
{
	struct unwind_table *table = module__unwind_table(module);
	uint64_t start;

	return offset - return_offset < MAX_FUNCTION_BYTES && table &&
	       !unwind_table__function_start(table, offset, &start) && start == return_offset &&
	       endless_function__holds(module, offset);
}

void endless_function__drop_callers(struct module *module, uint32_t module_number,
				    struct stack_words *stack)
{
	uint64_t return_offset = 0;

	for (uint32_t i = stack->count; i-- && stack->count - i <= MAX_FALSE_WORDS;) {
		uint64_t word = stack->words[i], offset = word & WORD_OFFSET_MASK;
		bool is_in_file =
			word__kind(word) == WORD_MODULE && word__module(word) == module_number;

		if (is_in_file && return_offset &&
		    returns_to_own_start(module, offset, return_offset)) {
			*stack = (struct stack_words){ stack->words, i + 1, true };
			return;
		}
		if (word__kind(word) != WORD_ADDRESS)
			return_offset = is_in_file ? offset + 1 : 0;
	}
}
