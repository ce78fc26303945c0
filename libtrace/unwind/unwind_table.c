#include "libtrace/unwind/unwind_table.h"

#include <string.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/unwind/cfi_index.h"
#include "libtrace/unwind/gaps.h"
#include "libtrace/unwind/go_rules.h"
#include "libtrace/unwind/landmarks.h"

#define CHUNK_SIZE (1ULL << UNWIND_CHUNK_BITS)
#define PIECE_SIZE (1ULL << UNWIND_PIECE_BITS)
#define MAX_SEGMENTS_PER_CHUNK 8

struct function_parts {
	struct function_part *items;
	size_t count;
	bool needs_chunk;
};

struct unwind_table {
	struct elf_file *file;
	bool is_open;
	struct cfi_index *indexes[2]; /* by enum cfi_format; either may be NULL */
	struct gopclntab *go;
	struct table parts; /* of functions with no CFI, by their canvas's struct code_range */
};

static const struct unwind_rule frame_pointer_rule;

struct unwind_table *unwind_table__new(struct elf_file *file)
{
	struct unwind_table *table = MEM_NEW(struct unwind_table);

	table->file = file;
	table->parts = TABLE_OF(struct code_range, struct function_parts);
	return table;
}

void unwind_table__free(struct unwind_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(table->indexes); i++)
		cfi_index__free(table->indexes[i]);
	gopclntab__free(table->go);
	TABLE_FOR_EACH(&table->parts, i)
		free(((struct function_parts *)table__value(&table->parts, i))->items);
	table__done(&table->parts);
	free(table);
}

/* False for a file of another architecture. */
static bool open_sources(struct unwind_table *table)
{
	if (!elf_file__is_64_bit(table->file) || elf_file__machine(table->file) != ARCH_ELF_MACHINE)
		return false;
	if (!table->is_open) {
		table->is_open = true;
		table->indexes[CFI_EH_FRAME] = cfi_index__new(table->file, CFI_EH_FRAME);
		table->indexes[CFI_DEBUG_FRAME] = cfi_index__new(table->file, CFI_DEBUG_FRAME);
		table->go = gopclntab__open(table->file);
	}
	return true;
}

/* Go's table goes before its .debug_frame, which knows neither roots nor switches of stack. */
static void paint_from_tables(struct unwind_table *table, struct file_window *code,
			      struct canvas *canvas)
{
	landmarks__paint(code, canvas);
	landmarks__paint_entry(code, elf_file__entry(table->file), canvas);
	if (table->go)
		go_rules__paint(table->go, code, canvas);
	for (size_t i = 0; i < ARRAY_SIZE(table->indexes); i++)
		if (table->indexes[i])
			cfi_index__paint(table->indexes[i], canvas);
}

/* The part of a segment that lies in a range of file offsets, as addresses. It may be empty. */
static struct code_range addresses_of(const struct elf_segment *segment, struct code_range offsets)
{
	struct code_range whole = { segment->offset, segment->offset + segment->file_size };
	struct code_range part = code_range__intersect(whole, offsets);
	uint64_t bias = segment->address - segment->offset;

	if (segment->type != PT_LOAD || !(segment->flags & PF_X) || part.start >= part.end ||
	    part.end + bias > INT64_MAX)
		return (struct code_range){};
	return (struct code_range){ part.start + bias, part.end + bias };
}

static struct code_range block_around(uint64_t file_offset, uint64_t size)
{
	uint64_t start = file_offset - file_offset % size;

	return (struct code_range){ start, start + size };
}

/* A canvas that covers the addresses. Its parts are kept, as a frame's name will need them. */
static struct canvas *paint(struct unwind_table *table, struct code_range addresses, bool is_piece,
			    enum rule_source *ret_source)
{
	OWNED_WINDOW code = { .file = table->file,
			      .extent = file_extent__of_segment(table->file, addresses.start) };
	uint64_t lead =
		code.extent.size ? MIN(GAPS_LEAD, addresses.start - code.extent.address) : 0;
	struct canvas *canvas =
		canvas__new((struct code_range){ addresses.start - lead, addresses.end });

	paint_from_tables(table, &code, canvas);
	*ret_source = RULES_FROM_CODE;
	if (is_piece)
		*ret_source = gaps__paint_fenced(&code, addresses.start, canvas);
	else
		gaps__paint(&code, addresses.start, canvas);

	struct function_parts *parts = table__insert(&table->parts, &addresses, NULL);

	free(parts->items);
	*parts = (struct function_parts){ mem__copy(canvas->parts.items,
						    canvas->parts.count * sizeof(*parts->items)),
					  canvas->parts.count, *ret_source == RULES_NEED_CHUNK };
	return canvas;
}

static void add_row(struct unwind_rows *rows, uint64_t file_offset, const struct unwind_rule *rule)
{
	uint16_t offset = (uint16_t)file_offset;

	if (rows->count && rows->items[rows->count - 1].offset == offset)
		rows->count--;
	if (!rows->count || memcmp(&rows->items[rows->count - 1].rule, rule, sizeof(*rule)) != 0)
		VEC_PUSH(rows, (struct unwind_row){ .offset = offset, .rule = *rule });
}

static enum rule_source build_rows(struct unwind_table *table, struct code_range block,
				   struct unwind_rows *out)
{
	bool is_piece = block.end - block.start == PIECE_SIZE;
	enum rule_source worst = RULES_FROM_TABLES, source;
	const struct elf_segment *segment;
	struct code_range rest = block;
	size_t used = 0;

	out->count = 0;
	add_row(out, block.start, &frame_pointer_rule);
	if (!open_sources(table))
		return worst;

	for (size_t i = 0;
	     used < MAX_SEGMENTS_PER_CHUNK && (segment = elf_file__segment(table->file, i)); i++) {
		struct code_range addresses = addresses_of(segment, rest);
		uint64_t bias = segment->address - segment->offset, end;

		if (addresses.start >= addresses.end)
			continue;

		OWNED(canvas) *canvas = paint(table, addresses, is_piece, &source);

		for (uint64_t address = addresses.start; address < addresses.end; address = end)
			add_row(out, address - bias,
				canvas__stroke(canvas, address, &end) ?: &frame_pointer_rule);
		rest.start = addresses.end - bias;
		if (rest.start < rest.end)
			add_row(out, rest.start, &frame_pointer_rule);
		worst = MAX(worst, source);
		used++;
	}
	/* Rules that could not be read would pass for none, and the frame pointer skip frames. */
	if (worst == RULES_NEED_CHUNK || elf_file__changed(table->file)) {
		out->count = 0;
		add_row(out, block.start, &(struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END });
	}
	return worst;
}

void unwind_table__rows(struct unwind_table *table, uint32_t chunk, struct unwind_rows *out)
{
	build_rows(table, block_around(chunk * CHUNK_SIZE, CHUNK_SIZE), out);
}

enum rule_source unwind_table__piece(struct unwind_table *table, uint64_t file_offset,
				     struct unwind_rows *out)
{
	return build_rows(table, block_around(file_offset, PIECE_SIZE), out);
}

static const struct function_parts *parts_around(struct unwind_table *table,
						 const struct elf_segment *segment,
						 uint64_t file_offset, uint64_t size)
{
	struct code_range addresses = addresses_of(segment, block_around(file_offset, size));
	const struct function_parts *parts = table__find(&table->parts, &addresses);
	enum rule_source source;

	if (addresses.start >= addresses.end)
		return NULL;
	/* The two are one in a small segment. */
	if (!parts || (parts->needs_chunk && size == CHUNK_SIZE))
		canvas__free(paint(table, addresses, size == PIECE_SIZE, &source));
	return table__find(&table->parts, &addresses);
}

/* Always by the piece if that will do, so that a name does not depend on what was built before. */
static bool start_by_flow(struct unwind_table *table, const struct elf_segment *segment,
			  uint64_t file_offset, uint64_t *ret_start)
{
	const struct function_parts *parts = parts_around(table, segment, file_offset, PIECE_SIZE);
	uint64_t address = file_offset - segment->offset + segment->address;

	if (parts && parts->needs_chunk)
		parts = parts_around(table, segment, file_offset, CHUNK_SIZE);
	for (size_t i = 0; parts && i < parts->count; i++) {
		if (code_range__contains(parts->items[i].range, address)) {
			*ret_start = parts->items[i].function_start;
			return true;
		}
	}
	return false;
}

static bool start_by_cfi(struct unwind_table *table, uint64_t address, uint64_t *ret_start)
{
	struct cfi_fde fde;

	for (size_t i = 0; i < ARRAY_SIZE(table->indexes); i++) {
		if (table->indexes[i] && cfi_index__find(table->indexes[i], address, &fde)) {
			*ret_start = fde.range.start;
			return true;
		}
	}
	return false;
}

int unwind_table__function_start(struct unwind_table *table, uint64_t file_offset,
				 uint64_t *ret_file_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_offset(table->file, file_offset);
	uint64_t start;

	if (segment && segment->flags & PF_X && open_sources(table) &&
	    (start_by_cfi(table, file_offset - segment->offset + segment->address, &start) ||
	     start_by_flow(table, segment, file_offset, &start)) &&
	    elf_file__address_to_offset(table->file, start, ret_file_offset))
		return 0;
	return -ENOENT;
}
