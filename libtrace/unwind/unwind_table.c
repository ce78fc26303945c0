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
#define MAX_SEGMENTS_PER_CHUNK 8

struct function_parts {
	struct function_part *items;
	size_t count;
};

struct unwind_table {
	struct elf_file *file;
	bool is_open;
	struct cfi_index *indexes[2]; /* by enum cfi_format; either may be NULL */
	struct gopclntab *go;
	struct table
		parts; /* of functions with no CFI, by the address that their canvas starts at */
};

static const struct unwind_rule frame_pointer_rule;

struct unwind_table *unwind_table__new(struct elf_file *file)
{
	struct unwind_table *table = MEM_NEW(struct unwind_table);

	table->file = file;
	table->parts = TABLE_OF(uint64_t, struct function_parts);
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

static void paint(struct unwind_table *table, struct canvas *canvas)
{
	OWNED_WINDOW code = { .file = table->file,
			      .extent = file_extent__of_segment(table->file, canvas->range.start) };

	paint_from_tables(table, &code, canvas);
	gaps__paint(&code, canvas);
}

static void add_row(struct unwind_rows *rows, uint64_t file_offset, const struct unwind_rule *rule)
{
	uint16_t offset = (uint16_t)file_offset;

	if (rows->count && rows->items[rows->count - 1].offset == offset)
		rows->count--;
	if (!rows->count || memcmp(&rows->items[rows->count - 1].rule, rule, sizeof(*rule)) != 0)
		VEC_PUSH(rows, (struct unwind_row){ .offset = offset, .rule = *rule });
}

/* `offsets` is a part of the chunk, and of the segment. */
static void add_segment_rows(struct unwind_table *table, const struct elf_segment *segment,
			     struct code_range offsets, struct unwind_rows *rows)
{
	uint64_t bias = segment->address - segment->offset, end;
	struct code_range addresses = { offsets.start + bias, offsets.end + bias };

	if (addresses.start >= addresses.end || addresses.end > INT64_MAX)
		return;

	OWNED(canvas) *canvas = canvas__new(addresses);

	paint(table, canvas);
	for (uint64_t address = addresses.start; address < addresses.end; address = end)
		add_row(rows, address - bias,
			canvas__stroke(canvas, address, &end) ?: &frame_pointer_rule);
	if (offsets.end % CHUNK_SIZE)
		add_row(rows, offsets.end, &frame_pointer_rule);
}

void unwind_table__rows(struct unwind_table *table, uint32_t chunk, struct unwind_rows *out)
{
	struct code_range rest = { chunk * CHUNK_SIZE, (chunk + 1ULL) * CHUNK_SIZE };
	const struct elf_segment *segment;
	size_t used = 0;

	out->count = 0;
	add_row(out, 0, &frame_pointer_rule);
	if (!open_sources(table))
		return;

	for (size_t i = 0; (segment = elf_file__segment(table->file, i)); i++) {
		struct code_range whole = { segment->offset, segment->offset + segment->file_size };
		struct code_range part = code_range__intersect(whole, rest);

		if (segment->type != PT_LOAD || !(segment->flags & PF_X) || part.start >= part.end)
			continue;
		add_segment_rows(table, segment, part, out);
		rest.start = part.end;
		if (++used == MAX_SEGMENTS_PER_CHUNK)
			break;
	}
	/* Rules that could not be read would pass for none, and the frame pointer skip frames. */
	if (elf_file__changed(table->file)) {
		out->count = 0;
		add_row(out, 0, &(struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END });
	}
}

bool unwind_table__rule(struct unwind_table *table, uint64_t file_offset,
			struct unwind_rule *ret_rule)
{
	const struct elf_segment *segment = elf_file__segment_at_offset(table->file, file_offset);
	uint64_t address = segment ? file_offset - segment->offset + segment->address : 0;

	if (!segment || !(segment->flags & PF_X) || address >= INT64_MAX || !open_sources(table))
		return false;

	OWNED(canvas) *canvas = canvas__new((struct code_range){ address, address + 1 });
	OWNED_WINDOW code = { .file = table->file,
			      .extent = file_extent__of_segment(table->file, address) };

	paint_from_tables(table, &code, canvas);
	if (!canvas__rule(canvas, address) || elf_file__changed(table->file))
		return false;
	*ret_rule = *canvas__rule(canvas, address);
	return true;
}

static bool start_by_flow(struct unwind_table *table, uint64_t address, uint64_t *ret_start)
{
	struct file_extent segment = file_extent__of_segment(table->file, address);
	uint64_t first = address - address % CHUNK_SIZE;
	struct code_range range = code_range__intersect(
		(struct code_range){ first, first + CHUNK_SIZE },
		(struct code_range){ segment.address, segment.address + segment.size });
	bool is_new;

	if (!code_range__contains(range, address) || range.end > INT64_MAX)
		return false;

	struct function_parts *parts = table__insert(&table->parts, &range.start, &is_new);

	if (is_new) {
		OWNED(canvas) *canvas = canvas__new(range);

		paint(table, canvas);
		*parts = (struct function_parts){ TAKE_PTR(canvas->parts.items),
						  canvas->parts.count };
	}
	for (size_t i = 0; i < parts->count; i++) {
		if (code_range__contains(parts->items[i].range, address)) {
			*ret_start = parts->items[i].function_start;
			return true;
		}
	}
	return false;
}

static bool find_start(struct unwind_table *table, uint64_t address, uint64_t *ret_start)
{
	struct cfi_fde fde;

	for (size_t i = 0; i < ARRAY_SIZE(table->indexes); i++) {
		if (table->indexes[i] && cfi_index__find(table->indexes[i], address, &fde)) {
			*ret_start = fde.range.start;
			return true;
		}
	}
	return start_by_flow(table, address, ret_start);
}

int unwind_table__function_start(struct unwind_table *table, uint64_t file_offset,
				 uint64_t *ret_file_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_offset(table->file, file_offset);
	uint64_t start;

	if (segment && segment->flags & PF_X && open_sources(table) &&
	    find_start(table, file_offset - segment->offset + segment->address, &start) &&
	    elf_file__address_to_offset(table->file, start, ret_file_offset))
		return 0;
	return -ENOENT;
}
