#include "libtrace/runtime/endless_function.h"

#include "libtrace/elf/elf_file.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/unwind/insn.h"
#include "libtrace/unwind/unwind_table.h"

#define MAX_FUNCTION_BYTES 4096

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
