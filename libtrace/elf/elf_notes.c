#include "libtrace/elf/elf_notes.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/base/mem.h"

/* Debug files are filed under the first byte, so a shorter id names no file. */
#define MIN_BUILD_ID_BYTES 2
#define MAX_BUILD_ID_BYTES 64
#define NT_STAPSDT 3

static uint64_t pad(uint64_t size, uint64_t alignment)
{
	uint64_t mask = alignment == 8 ? 7 : 3;

	return (size + mask) & ~mask;
}

bool elf_notes__next(struct elf_notes *notes, struct elf_note *ret_note)
{
	Elf64_Nhdr header;

	if (notes->size < sizeof(header))
		return false;
	memcpy(&header, notes->rest, sizeof(header));

	uint64_t data_start = pad(sizeof(header) + (uint64_t)header.n_namesz, notes->alignment);
	uint64_t data_end = data_start + header.n_descsz;
	if (data_end > notes->size)
		return false;

	const char *owner = (const char *)notes->rest + sizeof(header);
	*ret_note = (struct elf_note){
		.owner = memchr(owner, '\0', header.n_namesz) ? owner : "",
		.type = header.n_type,
		.data = notes->rest + data_start,
		.size = header.n_descsz,
	};

	size_t used = MIN(pad(data_end, notes->alignment), notes->size);
	notes->rest += used;
	notes->size -= used;
	return true;
}

bool elf_note__usdt(const struct elf_note *note, struct usdt_note *ret_usdt)
{
	const char **strings[] = { &ret_usdt->provider, &ret_usdt->name, &ret_usdt->operands };
	size_t used = 3 * sizeof(uint64_t);

	if (note->type != NT_STAPSDT || strcmp(note->owner, "stapsdt") != 0 || note->size < used)
		return false;
	memcpy(ret_usdt, note->data, used);
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		if (!memchr(note->data + used, '\0', note->size - used))
			return false;
		*strings[i] = (const char *)note->data + used;
		used += strlen(*strings[i]) + 1;
	}
	return true;
}

char *elf_notes__hex_id(const uint8_t *id, size_t size)
{
	if (size < MIN_BUILD_ID_BYTES || size > MAX_BUILD_ID_BYTES)
		return NULL;

	char *hex = mem__alloc(2 * size + 1, 1);
	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id[i]);
	return hex;
}

char *elf_notes__build_id(struct elf_notes notes)
{
	struct elf_note note;

	while (elf_notes__next(&notes, &note)) {
		if (note.type == NT_GNU_BUILD_ID && strcmp(note.owner, "GNU") == 0)
			return elf_notes__hex_id(note.data, note.size);
	}
	return NULL;
}
