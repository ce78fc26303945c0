#include "libtrace/elf/gopclntab.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_relocations.h"

#define MAGIC_GO_1_2 0xfffffffb
#define MAGIC_GO_1_16 0xfffffffa
#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

#define MAX_FUNCTIONS (16 << 20)
#define MAX_SCANNED_BYTES (256 << 20)
#define MAX_SP_RANGES 65536

/* Where runtime.moduledata keeps the start of Go's text, in words. */
#define MODULEDATA_TEXT_WORD 22
#define HEADER_TEXT_WORD 2

struct header {
	uint32_t magic;
	uint16_t zero;
	uint8_t instruction_size, pointer_size;
	uint64_t words[8];
};

/* What follows a function's entry address in its record. */
struct record {
	uint32_t name_offset, argument_size, defer_return, sp_offset;
	uint32_t file_offset, line_offset, pcdata_count, unit_offset;
	uint8_t rest[8];
};

struct gopclntab {
	const struct elf_file *elf;
	uint64_t count;
	uint64_t text;	    /* what entry addresses are relative to */
	uint8_t field_size; /* of an entry address, and of a record's offset */
	uint8_t instruction_size;
	uint8_t flags_index; /* in record.rest; 0 if there are no flags */
	uint64_t header_at, index_at, records_at, names_at, values_at; /* in the file */
};

static bool is_header(const struct header *header)
{
	return (header->magic == MAGIC_GO_1_2 || header->magic == MAGIC_GO_1_16 ||
		header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) &&
	       !header->zero && (header->instruction_size == 1 || header->instruction_size == 4) &&
	       header->pointer_size == 8 && header->words[0] && header->words[0] <= MAX_FUNCTIONS;
}

static bool read_field(const struct gopclntab *table, uint64_t offset, uint64_t *ret_value)
{
	*ret_value = 0;
	return elf_file__read(table->elf, offset, ret_value, table->field_size) == 0;
}

/* The index has one entry more than there are functions, which holds the last one's end. */
static uint64_t index_entry_at(const struct gopclntab *table, size_t index)
{
	return table->index_at + index * 2 * table->field_size;
}

bool gopclntab__function(const struct gopclntab *table, size_t index,
			 struct go_function *ret_function)
{
	uint64_t at = index_entry_at(table, index), start, end, record_at, own_start;
	struct record record;

	if (index >= table->count || !read_field(table, at, &start) ||
	    !read_field(table, at + table->field_size, &record_at) ||
	    !read_field(table, index_entry_at(table, index + 1), &end))
		return false;

	record_at += table->records_at;
	if (!read_field(table, record_at, &own_start) || own_start != start ||
	    table->text + end < table->text + start ||
	    elf_file__read(table->elf, record_at + table->field_size, &record, sizeof(record)))
		return false;

	*ret_function = (struct go_function){
		.start = table->text + start,
		.end = table->text + end,
		.flags = table->flags_index ? record.rest[table->flags_index] : 0,
		.name_offset = record.name_offset,
		.sp_offset = record.sp_offset,
		.record_offset = record_at,
	};
	return true;
}

/* Not .text's address: with cgo, C code comes first. Go 1.26 took it out of the header. */
static uint64_t find_text(const struct elf_file *elf, uint64_t header_at)
{
	const struct elf_section *moduledata = elf_file__section_named(elf, ".go.module");
	uint64_t address, text = 0;

	if (elf_file__offset_to_address(elf, header_at, &address))
		text = elf_relocations__pointer(
			elf, address + offsetof(struct header, words[HEADER_TEXT_WORD]));
	if (!text && moduledata)
		text = elf_relocations__pointer(
			elf, moduledata->address + MODULEDATA_TEXT_WORD * sizeof(uint64_t));
	return text;
}

static bool read_header(struct gopclntab *table, uint64_t at)
{
	struct go_function first;
	struct header header;

	if (elf_file__read(table->elf, at, &header, sizeof(header)) || !is_header(&header))
		return false;

	bool relative = header.magic == MAGIC_GO_1_18 || header.magic == MAGIC_GO_1_20;
	*table = (struct gopclntab){
		.elf = table->elf,
		.count = header.words[0],
		.text = relative ? find_text(table->elf, at) : 0,
		.field_size = relative ? 4 : 8,
		.instruction_size = header.instruction_size,
		.header_at = at,
	};
	if (header.magic == MAGIC_GO_1_2) {
		table->index_at = at + offsetof(struct header, words[1]);
		table->records_at = table->names_at = table->values_at = at;
	} else {
		const uint64_t *offsets = &header.words[relative ? 3 : 2];

		table->names_at = at + offsets[0];
		table->values_at = at + offsets[3];
		table->index_at = table->records_at = at + offsets[4];
		table->flags_index = header.magic == MAGIC_GO_1_20 ? 5 : 1;
	}

	if ((relative && !table->text) || !gopclntab__function(table, 0, &first))
		return false;
	const struct elf_segment *code = elf_file__segment_at_address(table->elf, first.start);
	return code && (code->flags & PF_X);
}

/* An external linker merges the table into a section of its own choosing. */
static bool scan_for_header(struct gopclntab *table, const struct elf_section *section)
{
	uint64_t size = section ? MIN(section->size, MAX_SCANNED_BYTES) : 0;
	uint64_t words[2048];
	int attempts = 16;

	for (uint64_t done = 0; done < size && attempts > 0; done += sizeof(words)) {
		size_t count = MIN(sizeof(words), size - done) / sizeof(words[0]);
		struct header header = { .words = { 1 } };

		if (elf_file__read(table->elf, section->offset + done, words,
				   count * sizeof(words[0])))
			return false;
		for (size_t i = 0; i < count; i++) {
			memcpy(&header, &words[i], sizeof(words[i]));
			if (is_header(&header) && attempts-- > 0 &&
			    read_header(table, section->offset + done + i * sizeof(words[0])))
				return true;
		}
	}
	return false;
}

struct gopclntab *gopclntab__open(const struct elf_file *elf)
{
	const struct elf_section *section =
		elf_file__section_named(elf, ".gopclntab")
			?: elf_file__section_named(elf, ".data.rel.ro.gopclntab");
	struct gopclntab table = { .elf = elf };
	bool found = false;

	if (section)
		found = section->type != SHT_NOBITS && read_header(&table, section->offset);
	else if (elf_file__section_named(elf, ".go.buildinfo") ||
		 elf_file__section_named(elf, ".noptrdata"))
		found = scan_for_header(&table, elf_file__section_named(elf, ".data.rel.ro")) ||
			scan_for_header(&table, elf_file__section_named(elf, ".rodata"));
	return found ? mem__copy(&table, sizeof(table)) : NULL;
}

void gopclntab__free(struct gopclntab *table)
{
	free(table);
}

uint64_t gopclntab__offset(const struct gopclntab *table)
{
	return table->header_at;
}

size_t gopclntab__search(const struct gopclntab *table, uint64_t address)
{
	size_t low = 0, high = table->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		uint64_t start;

		if (read_field(table, index_entry_at(table, middle), &start) &&
		    table->text + start <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool gopclntab__find(const struct gopclntab *table, uint64_t address,
		     struct go_function *ret_function)
{
	return gopclntab__function(table, gopclntab__search(table, address), ret_function) &&
	       address >= ret_function->start && address < ret_function->end;
}

char *gopclntab__name(const struct gopclntab *table, const struct go_function *function)
{
	return elf_file__load_string(table->elf, table->names_at + function->name_offset,
				     UINT64_MAX);
}

struct byte_reader {
	const struct elf_file *elf;
	uint64_t offset;
	size_t used, size;
	uint8_t bytes[256];
};

static bool read_varint(struct byte_reader *reader, uint32_t *ret_value)
{
	*ret_value = 0;
	for (unsigned int shift = 0; shift < 32; shift += 7) {
		if (reader->used == reader->size) {
			reader->offset += reader->size;
			reader->used = 0;
			reader->size = MIN(sizeof(reader->bytes),
					   elf_file__size(reader->elf) - reader->offset);
			if (!reader->size || elf_file__read(reader->elf, reader->offset,
							    reader->bytes, reader->size))
				return false;
		}

		uint8_t byte = reader->bytes[reader->used++];
		*ret_value |= (uint32_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return true;
	}
	return false;
}

/* Pairs of varints: the change in value, zig-zag coded and from -1, then the range's length. */
static bool walk_values(const struct gopclntab *table, const struct go_function *function,
			uint32_t values_offset, go_sp_visitor *visit, void *context)
{
	struct byte_reader reader = { .elf = table->elf,
				      .offset = table->values_at + values_offset };
	uint32_t value = UINT32_MAX, change, length;
	uint64_t address = function->start;

	if (!values_offset)
		return false;
	for (int i = 0; i < MAX_SP_RANGES && read_varint(&reader, &change); i++) {
		if (!change && i)
			return true;
		if (!read_varint(&reader, &length))
			return false;

		uint64_t size = (uint64_t)length * table->instruction_size;
		if (size > function->end - address)
			return false;
		value += (change >> 1) ^ -(change & 1);
		if (size)
			visit(context, address, address + size, (int32_t)value);
		address += size;
	}
	return false;
}

bool gopclntab__walk_sp(const struct gopclntab *table, const struct go_function *function,
			go_sp_visitor *visit, void *context)
{
	return walk_values(table, function, function->sp_offset, visit, context);
}

struct value_search {
	uint64_t address;
	int32_t value;
};

static void take_if_there(void *context, uint64_t start, uint64_t end, int32_t value)
{
	struct value_search *search = context;

	if (start <= search->address && search->address < end)
		search->value = value;
}

int32_t gopclntab__value(const struct gopclntab *table, const struct go_function *function,
			 uint32_t values_offset, uint64_t address)
{
	struct value_search search = { address, -1 };

	walk_values(table, function, values_offset, take_if_there, &search);
	return search.value;
}
