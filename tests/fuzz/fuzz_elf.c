/* Headers, notes, symbol tables, PLTs and MiniDebugInfo. */
// seeds: build/workloads/named
#include <assert.h>
#include <string.h>

#include "libtrace/elf/elf_notes.h"
#include "libtrace/elf/elf_plt.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/elf/mini_debug_info.h"
#include "libtrace/sym/symbol_table.h"

static void look_up(const struct elf_file *elf, const struct symbol_table *table, uint64_t address)
{
	uint64_t start = 0, label_start = 0;
	OWNED_MEM char *name = symbol_table__find(table, address, &start);
	OWNED_MEM char *label = symbol_table__find_label(table, address, &label_start);
	struct plt_stub stub;

	assert(!name || (name[0] && start <= address));
	assert(!label || (label[0] && label_start <= address));
	if (elf_plt__find(elf, address, &stub))
		free(stub.name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *elf = elf_file__from_memory(data, size);
	const struct elf_section *section;

	free(elf_notes__build_id((struct elf_notes){ data, size, 8 }));
	if (!elf)
		return 0;

	OWNED(elf_file) *mini = mini_debug_info__open(elf);
	OWNED(symbol_table) *full = symbol_table__load(mini ?: elf, SHT_SYMTAB);
	OWNED(symbol_table) *exported = symbol_table__load(elf, SHT_DYNSYM);
	gopclntab__free(gopclntab__open(elf));
	for (size_t i = 0; i < 32 && (section = elf_file__section(elf, i)); i++) {
		look_up(elf, full, section->address + section->size / 2);
		look_up(elf, exported, section->address);
	}
	return 0;
}
