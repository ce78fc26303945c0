#include "libtrace/tasks/go/types.h"

#include <string.h>

#include "libtrace/elf/elf_relocations.h"

#define KIND_MASK 31
#define KIND_STRUCT 25
#define MAX_FIELDS 256
#define MAX_STRUCT_BYTES 4096
#define MAX_NAME_BYTES 32

struct struct_type {
	uint64_t size, pointer_bytes;
	uint32_t hash;
	uint8_t flags, alignment, field_alignment, kind;
	uint64_t equal, collector_data;
	uint32_t name_offset, pointer_type_offset;
	uint64_t package, fields, field_count;
};

struct struct_field {
	uint64_t name, type, offset;
};

/* A byte of flags, a length, and the text. One that is too long for our names reads as empty. */
static void read_name(const struct elf_file *elf, uint64_t address,
		      char text[static MAX_NAME_BYTES])
{
	uint8_t length = 0;

	if (!elf_file__read_at(elf, address + 1, &length, 1) || length >= MAX_NAME_BYTES ||
	    !elf_file__read_at(elf, address + 2, text, length))
		length = 0;
	text[length] = '\0';
}

static bool read_struct(const struct elf_file *elf, uint64_t type, struct struct_type *ret_type)
{
	return elf_file__read_at(elf, type, ret_type, sizeof(*ret_type)) &&
	       (ret_type->kind & KIND_MASK) == KIND_STRUCT && ret_type->size <= MAX_STRUCT_BYTES &&
	       ret_type->field_count <= MAX_FIELDS;
}

bool go_type__is_struct(const struct elf_file *elf, uint64_t types, uint64_t type, const char *name)
{
	struct struct_type described;
	char text[MAX_NAME_BYTES];

	if (!read_struct(elf, type, &described))
		return false;
	/* A type shares its name with the pointer to it. */
	read_name(elf, types + described.name_offset, text);
	return strcmp(text + (text[0] == '*'), name) == 0;
}

static bool read_field(const struct elf_file *elf, uint64_t address, uint64_t struct_size,
		       struct go_field *field)
{
	struct struct_field described;
	uint64_t size;

	field->type = elf_relocations__pointer(elf, address + offsetof(struct struct_field, type));
	if (!elf_file__read_at(elf, address, &described, sizeof(described)) ||
	    !elf_file__read_at(elf, field->type, &size, sizeof(size)))
		return false;
	field->offset = (uint32_t)described.offset;
	return (!field->size || size == field->size) && size <= struct_size &&
	       described.offset <= struct_size - size;
}

bool go_type__find_fields(const struct elf_file *elf, uint64_t type, struct go_field *fields,
			  size_t count)
{
	struct struct_type described;
	size_t found = 0;

	if (!read_struct(elf, type, &described))
		return false;

	uint64_t at = elf_relocations__pointer(elf, type + offsetof(struct struct_type, fields));

	for (size_t i = 0; i < described.field_count && found < count; i++) {
		char name[MAX_NAME_BYTES];

		read_name(elf, elf_relocations__pointer(elf, at), name);
		for (struct go_field *field = fields; field < fields + count; field++) {
			if (field->type || strcmp(field->name, name) != 0)
				continue;
			if (!read_field(elf, at, described.size, field) || !field->type)
				return false;
			found++;
		}
		at += sizeof(struct struct_field);
	}
	return found == count;
}
