#include "libtrace/elf/elf_relocations.h"

#include "libtrace/base/macros.h"

#define MAX_RELOCATIONS (4 << 20)

static bool find_in(const struct elf_file *elf, const char *section_name, relocation_test *test,
		    void *context, Elf64_Rela *ret_relocation)
{
	const struct elf_section *section = elf_file__section_named(elf, section_name);
	Elf64_Rela batch[1024];

	if (!section || section->type != SHT_RELA)
		return false;

	size_t total = MIN(section->size / sizeof(batch[0]), MAX_RELOCATIONS);
	for (size_t done = 0; done < total; done += ARRAY_SIZE(batch)) {
		size_t count = MIN(total - done, ARRAY_SIZE(batch));

		if (elf_file__read(elf, section->offset + done * sizeof(batch[0]), batch,
				   count * sizeof(batch[0])))
			return false;
		for (size_t i = 0; i < count; i++) {
			if (test(context, &batch[i])) {
				*ret_relocation = batch[i];
				return true;
			}
		}
	}
	return false;
}

bool elf_relocations__first(const struct elf_file *elf, relocation_test *test, void *context,
			    Elf64_Rela *ret_relocation)
{
	/* Go's own linker calls its section ".rela". */
	return elf_file__is_64_bit(elf) &&
	       (find_in(elf, ".rela.plt", test, context, ret_relocation) ||
		find_in(elf, ".rela.dyn", test, context, ret_relocation) ||
		find_in(elf, ".rela", test, context, ret_relocation));
}

static bool is_at(void *address, const Elf64_Rela *relocation)
{
	return relocation->r_offset == *(const uint64_t *)address;
}

bool elf_relocations__find(const struct elf_file *elf, uint64_t address, Elf64_Rela *ret_relocation)
{
	return elf_relocations__first(elf, is_at, &address, ret_relocation);
}

uint64_t elf_relocations__pointer(const struct elf_file *elf, uint64_t address)
{
	Elf64_Rela relocation;
	uint64_t pointer;

	if (elf_file__read_at(elf, address, &pointer, sizeof(pointer)) && pointer)
		return pointer;
	return elf_relocations__find(elf, address, &relocation) ? relocation.r_addend : 0;
}
