#include "libtrace/elf/debug_links.h"

#include <string.h>

#include "libtrace/elf/elf_notes.h"

/* A base name, padding to 4 bytes, and the checksum. */
bool debug_links__read(const struct elf_file *elf, struct debug_link *ret_link)
{
	const struct elf_section *section = elf_file__section_named(elf, ".gnu_debuglink");
	OWNED_MEM char *bytes = elf_file__load_section(elf, section, PATH_MAX);

	if (!bytes)
		return false;

	size_t length = strlen(bytes), checksum_at = (length + 4) & ~(size_t)3;
	if (!length || length > NAME_MAX || strchr(bytes, '/') ||
	    checksum_at + sizeof(ret_link->checksum) > section->size)
		return false;
	memcpy(ret_link->name, bytes, length + 1);
	memcpy(&ret_link->checksum, bytes + checksum_at, sizeof(ret_link->checksum));
	return true;
}

/* A path, then the build-id. */
char *debug_links__supplement(const struct elf_file *elf, char **ret_build_id)
{
	const struct elf_section *section = elf_file__section_named(elf, ".gnu_debugaltlink");
	OWNED_MEM char *link = elf_file__load_section(elf, section, PATH_MAX);

	if (!link || strlen(link) >= section->size)
		return NULL;

	size_t id_at = strlen(link) + 1;

	*ret_build_id = elf_notes__hex_id((uint8_t *)link + id_at, section->size - id_at);
	return *ret_build_id ? TAKE_PTR(link) : NULL;
}
