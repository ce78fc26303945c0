/* Headers, notes, symbol tables, PLTs, links to debug files and MiniDebugInfo. */
// seeds: build/workloads/named
// seeds: build/workloads/probed
#include <assert.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/elf/debug_links.h"
#include "libtrace/elf/elf_notes.h"
#include "libtrace/elf/elf_plt.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/elf/mini_debug_info.h"
#include "libtrace/elf/vdso_jumps.h"
#include "libtrace/runtime/exports.h"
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

static void read_notes(struct elf_notes notes)
{
	struct usdt_note usdt;
	struct elf_note note;

	free(elf_notes__build_id(notes));
	while (elf_notes__next(&notes, &note)) {
		if (elf_note__usdt(&note, &usdt))
			assert(usdt.operands + strlen(usdt.operands) <
			       (const char *)note.data + note.size);
	}
}

/* A file in which both kinds of link hold the input. */
static void read_as_links(const uint8_t *data, size_t size)
{
	static const char names[] = "\0.gnu_debuglink\0.gnu_debugaltlink";
	struct image {
		Elf64_Ehdr header;
		Elf64_Shdr sections[3];
		char names[sizeof(names)], link[512];
	} image = { .header = { ELFMAG "\2\1\1", .e_shoff = sizeof(Elf64_Ehdr), .e_shnum = 3 } };
	OWNED_MEM char *id = NULL;
	struct debug_link link;

	size = MIN(size, sizeof(image.link));
	memcpy(image.names, names, sizeof(names));
	memcpy(image.link, data, size);
	image.sections[0] = (Elf64_Shdr){ .sh_offset = offsetof(struct image, names),
					  .sh_size = sizeof(names) };
	image.sections[1] = image.sections[2] = (Elf64_Shdr){
		.sh_name = 1, .sh_offset = offsetof(struct image, link), .sh_size = size
	};
	image.sections[2].sh_name += sizeof(".gnu_debuglink");

	OWNED(elf_file) *elf = elf_file__from_memory(&image, sizeof(image));
	OWNED_MEM char *path = debug_links__supplement(elf, &id);

	assert(elf_file__section_named(elf, ".gnu_debugaltlink") && !path == !id);
	if (debug_links__read(elf, &link))
		assert(link.name[0] && !strchr(link.name, '/'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *elf = elf_file__from_memory(data, size);
	const struct elf_section *section;

	read_notes((struct elf_notes){ data, size, 8 });
	read_as_links(data, size);
	if (!elf)
		return 0;

	OWNED(elf_file) *mini = mini_debug_info__open(elf);
	OWNED(symbol_table) *full = symbol_table__load(mini ?: elf, SHT_SYMTAB);
	OWNED(symbol_table) *exported = symbol_table__load(elf, SHT_DYNSYM);
	const struct elf_section *probes = elf_file__section_named(elf, ".note.stapsdt");
	OWNED_MEM uint8_t *notes = elf_file__load_section(elf, probes, size);
	uint64_t function;

	if (notes)
		read_notes((struct elf_notes){ notes, probes->size, probes->alignment });
	exports__find(elf, &(struct export){ .name = "main" }, 1);
	exports__has(elf, "main");
	vdso_jumps__find(elf, elf_file__entry(elf), &function);
	gopclntab__free(gopclntab__open(elf));
	for (size_t i = 0; i < 32 && (section = elf_file__section(elf, i)); i++) {
		look_up(elf, full, section->address + section->size / 2);
		look_up(elf, exported, section->address);
	}
	return 0;
}
