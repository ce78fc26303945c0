#include "tests/unit/go_image.h"

#include <string.h>

#include "libtrace/base/mem.h"

#define BASE 0x400000
#define NAMES "\0.gopclntab\0.go.module"

struct image {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	char names[32];
	uint64_t moduledata[23];
	char table[];
};

static Elf64_Shdr section(uint32_t name, uint32_t type, size_t offset, size_t size)
{
	return (Elf64_Shdr){ .sh_name = name,
			     .sh_type = type,
			     .sh_addr = BASE + offset,
			     .sh_offset = offset,
			     .sh_size = size };
}

struct elf_file *go_image__new(const void *table, size_t size)
{
	size_t total = sizeof(struct image) + size;
	OWNED_MEM struct image *image = mem__alloc(total, 1);

	image->header = (Elf64_Ehdr){ .e_ident = ELFMAG "\2\1\1",
				      .e_machine = EM_X86_64,
				      .e_version = EV_CURRENT,
				      .e_phoff = offsetof(struct image, segment),
				      .e_shoff = offsetof(struct image, sections),
				      .e_phentsize = sizeof(Elf64_Phdr),
				      .e_phnum = 1,
				      .e_shentsize = sizeof(Elf64_Shdr),
				      .e_shnum = 4,
				      .e_shstrndx = 1 };
	image->segment = (Elf64_Phdr){
		.p_type = PT_LOAD, .p_flags = PF_X, .p_vaddr = BASE, .p_filesz = total
	};
	image->sections[1] = section(0, SHT_STRTAB, offsetof(struct image, names), sizeof(NAMES));
	image->sections[2] = section(1, SHT_PROGBITS, offsetof(struct image, table), size);
	image->sections[3] = section(12, SHT_PROGBITS, offsetof(struct image, moduledata),
				     sizeof(image->moduledata));
	memcpy(image->names, NAMES, sizeof(NAMES));
	image->moduledata[22] = GO_IMAGE_TEXT;
	memcpy(image->table, table, size);
	return elf_file__from_memory(image, total);
}
