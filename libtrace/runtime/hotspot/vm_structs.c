#include "libtrace/runtime/hotspot/vm_structs.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/runtime/exports.h"

#define MAX_ROWS 8192
#define MAX_ROW_BYTES 128
#define NAME_BYTES 64
#define BLOCK_BYTES 4096
#define CACHED_BLOCKS 64

enum {
	FIELDS,
	FIELDS_STRIDE,
	FIELD_TYPE,
	FIELD_NAME,
	FIELD_IS_STATIC,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPES,
	TYPES_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
	VARIABLE_COUNT,
	SOME_FUNCTION = VARIABLE_COUNT,
};

_Static_assert(VARIABLE_COUNT <= MAX_RUNTIME_PLACES, "no room for the variables");

bool vm_structs__locate(const struct elf_file *elf, struct runtime_build *build)
{
	struct export exports[] = {
		[FIELDS] = { .name = "gHotSpotVMStructs" },
		[FIELDS_STRIDE] = { .name = "gHotSpotVMStructEntryArrayStride" },
		[FIELD_TYPE] = { .name = "gHotSpotVMStructEntryTypeNameOffset" },
		[FIELD_NAME] = { .name = "gHotSpotVMStructEntryFieldNameOffset" },
		[FIELD_IS_STATIC] = { .name = "gHotSpotVMStructEntryIsStaticOffset" },
		[FIELD_OFFSET] = { .name = "gHotSpotVMStructEntryOffsetOffset" },
		[FIELD_ADDRESS] = { .name = "gHotSpotVMStructEntryAddressOffset" },
		[TYPES] = { .name = "gHotSpotVMTypes" },
		[TYPES_STRIDE] = { .name = "gHotSpotVMTypeEntryArrayStride" },
		[TYPE_NAME] = { .name = "gHotSpotVMTypeEntryTypeNameOffset" },
		[TYPE_SIZE] = { .name = "gHotSpotVMTypeEntrySizeOffset" },
		[SOME_FUNCTION] = { .name = "JNI_CreateJavaVM" },
	};
	uint64_t offset;

	exports__find(elf, exports, ARRAY_SIZE(exports));
	for (size_t i = 0; i < VARIABLE_COUNT; i++) {
		if (!exports[i].address)
			return false;
		build->places[i] = exports[i].address - exports[SOME_FUNCTION].address;
	}
	if (!exports[SOME_FUNCTION].address ||
	    !elf_file__address_to_offset(elf, exports[SOME_FUNCTION].address, &offset))
		return false;
	build->file.code_offset = offset;
	return true;
}

/* The tables and their strings never change, and thousands of small reads would take 10 ms. */
struct constants {
	struct peek *peek;
	uint64_t numbers[CACHED_BLOCKS]; /* 0 for none */
	char blocks[CACHED_BLOCKS][BLOCK_BYTES];
};

/* Returns whether all of it could be read. */
static bool read_constant(struct constants *constants, uint64_t address, void *out, size_t size)
{
	while (size) {
		uint64_t number = address / BLOCK_BYTES, offset = address % BLOCK_BYTES;
		size_t slot = number % CACHED_BLOCKS, part = MIN(size, BLOCK_BYTES - offset);

		if (!number || (constants->numbers[slot] != number &&
				!peek__read(constants->peek, address - offset,
					    constants->blocks[slot], BLOCK_BYTES)))
			return false;
		constants->numbers[slot] = number;
		out = mempcpy(out, constants->blocks[slot] + offset, part);
		address += part;
		size -= part;
	}
	return true;
}

/* The names start as zeroes, so they end wherever the reading does. */
struct row {
	uint8_t bytes[MAX_ROW_BYTES];
	char type[NAME_BYTES], field[NAME_BYTES];
};

static uint64_t cell(const struct row *row, uint64_t offset)
{
	uint64_t value = 0;

	if (offset <= sizeof(row->bytes) - sizeof(value))
		memcpy(&value, row->bytes + offset, sizeof(value));
	return value;
}

/* False at the table's end. */
static bool read_row(struct constants *constants, uint64_t address, uint64_t size,
		     uint64_t type_offset, struct row *row)
{
	*row = (struct row){};
	if (size > sizeof(row->bytes) || !read_constant(constants, address, row->bytes, size))
		return false;
	read_constant(constants, cell(row, type_offset), row->type, sizeof(row->type) - 1);
	return row->type[0];
}

static void take_field(struct constants *constants, const uint64_t *variables, struct row *row,
		       struct vm_fact *fact)
{
	if (!fact->field || strcmp(fact->type, row->type) != 0)
		return;
	if (!row->field[0])
		read_constant(constants, cell(row, variables[FIELD_NAME]), row->field,
			      sizeof(row->field) - 1);
	if (strcmp(fact->field, row->field) != 0)
		return;

	bool is_static = (uint32_t)cell(row, variables[FIELD_IS_STATIC]);

	fact->value = cell(row, variables[is_static ? FIELD_ADDRESS : FIELD_OFFSET]);
	fact->found = true;
}

void vm_structs__read(struct peek *peek, const struct runtime_build *build, uint64_t globals,
		      struct vm_fact *facts, size_t count)
{
	OWNED_MEM struct constants *constants = MEM_NEW(struct constants);
	uint64_t variables[VARIABLE_COUNT];
	struct row row;

	constants->peek = peek;
	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		variables[i] = peek__number(peek, globals + build->places[i], sizeof(uint64_t));
	for (size_t i = 0; i < MAX_ROWS; i++) {
		if (!read_row(constants, variables[FIELDS] + i * variables[FIELDS_STRIDE],
			      variables[FIELDS_STRIDE], variables[FIELD_TYPE], &row))
			break;
		for (struct vm_fact *fact = facts; fact < facts + count; fact++)
			take_field(constants, variables, &row, fact);
	}
	for (size_t i = 0; i < MAX_ROWS; i++) {
		if (!read_row(constants, variables[TYPES] + i * variables[TYPES_STRIDE],
			      variables[TYPES_STRIDE], variables[TYPE_NAME], &row))
			break;
		for (struct vm_fact *fact = facts; fact < facts + count; fact++) {
			if (!fact->field && strcmp(fact->type, row.type) == 0) {
				fact->value = cell(&row, variables[TYPE_SIZE]);
				fact->found = true;
			}
		}
	}
}
