/* Whatever the file holds, its rows are in order and name only registers that exist. */
// seeds: build/workloads/unwind_tour_musl_static
// seeds: build/workloads/unwind_tour
#include <assert.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/unwind_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *file = elf_file__from_memory(data, size);

	if (!file)
		return 0;

	OWNED(unwind_table) *table = unwind_table__new(file);
	OWNED_VEC struct unwind_rows rows = { 0 };
	uint64_t start;

	unwind_table__rows(table, 0, &rows);
	assert(rows.count && rows.items[0].offset == 0);
	for (size_t i = 0; i < rows.count; i++) {
		assert(!i || rows.items[i - 1].offset < rows.items[i].offset);
		assert(rows.items[i].rule.cfa_register < ARCH_REG_COUNT);
	}
	unwind_table__function_start(table, rows.items[rows.count / 2].offset, &start);
	return 0;
}
