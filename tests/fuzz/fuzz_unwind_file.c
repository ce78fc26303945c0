/* Whatever the file holds, its rows are in order and name only registers that exist. */
// seeds: build/workloads/unwind_tour_musl_static
// seeds: build/workloads/unwind_tour
#include <assert.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/cfi_index.h"
#include "libtrace/unwind/unwind_table.h"

static void find_gap(const struct elf_file *file)
{
	const struct code_range limits = { 0x1000, 0x1000000 };
	struct cfi_index *index = cfi_index__new(file, CFI_EH_FRAME);
	struct code_range gap = index ? cfi_index__widest_gap(index, limits) : limits;

	assert(!gap.end ||
	       (limits.start <= gap.start && gap.start < gap.end && gap.end <= limits.end));
	cfi_index__free(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *file = elf_file__from_memory(data, size);

	if (!file)
		return 0;

	OWNED(unwind_table) *table = unwind_table__new(file);
	OWNED_VEC struct unwind_rows rows = { 0 };
	uint64_t start;

	unwind_table__piece(table, 1 << UNWIND_PIECE_BITS, &rows);
	unwind_table__rows(table, 0, &rows);
	assert(rows.count && rows.items[0].offset == 0);
	for (size_t i = 0; i < rows.count; i++) {
		assert(!i || rows.items[i - 1].offset < rows.items[i].offset);
		assert(rows.items[i].rule.cfa_register < ARCH_REG_COUNT);
	}
	unwind_table__function_start(table, rows.items[rows.count / 2].offset, &start);
	find_gap(file);
	return 0;
}
