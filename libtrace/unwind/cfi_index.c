#include "libtrace/unwind/cfi_index.h"

#include "libtrace/base/mem.h"
#include "libtrace/sys/memory_budget.h"
#include "libtrace/unwind/cfi_program.h"
#include "libtrace/unwind/file_window.h"

#define MAX_ENTRY_SIZE (4U << 20)
/* For a section with no table. libLLVM has 95,000 FDEs in 5 MiB. */
#define MAX_SCANNED_FDES (2U << 20)
#define MAX_SCANNED_BYTES (256U << 20)
#define ALWAYS_ALLOWED_FDES 8192
/* For one canvas. Real code needs some 20 KiB. */
#define MAX_PAINTED_BYTES (16U << 20)
/* What a read costs of those budgets, at the least. */
#define READ_COST 64

#define HEADER_VERSION 1
#define HEADER_MAX_SIZE 24
#define HEADER_ROW_SIZE 8

struct index_row {
	uint64_t code_address, fde_address;
};

struct cfi_index {
	const struct elf_file *file;
	enum cfi_format format;
	struct file_extent entries;
	size_t count;
	/* The rows are either in .eh_frame_hdr, */
	struct file_extent header;
	uint64_t header_address, table_address;
	/* or here. */
	VEC(struct index_row) scanned;
};

struct reader {
	const struct cfi_index *index;
	struct file_window table, fdes, cies;
	bool has_cie;
	uint64_t cie_address;
	struct cfi_cie cie;
	uint64_t budget; /* in bytes; spent when 0 */
};

#define OWNED_READER __attribute__((cleanup(reader__done))) struct reader

static struct reader reader__start(const struct cfi_index *index, uint64_t budget)
{
	return (struct reader){
		.index = index,
		.table = { .file = index->file, .extent = index->header },
		.fdes = { .file = index->file, .extent = index->entries },
		.cies = { .file = index->file, .extent = index->entries },
		.budget = budget,
	};
}

static void reader__done(struct reader *reader)
{
	file_window__done(&reader->table);
	file_window__done(&reader->fdes);
	file_window__done(&reader->cies);
}

static void spend(struct reader *reader, uint64_t bytes)
{
	reader->budget -= MIN(reader->budget, MAX(bytes, READ_COST));
}

static uint64_t entry_size(struct file_window *window, uint64_t address)
{
	return cfi_entry__size(file_window__read(window, address, CFI_LENGTH_SIZE));
}

static bool read_entry(struct reader *reader, struct file_window *window, uint64_t address,
		       struct cfi_entry *ret_entry)
{
	uint64_t size = entry_size(window, address);

	if (size > MAX_ENTRY_SIZE)
		size = 0;
	spend(reader, size);
	return cfi_entry__parse(file_window__read(window, address, size), reader->index->format,
				ret_entry);
}

/* Leaves the FDE's CIE in the reader. */
static bool read_fde(struct reader *reader, uint64_t address, struct cfi_fde *ret_fde)
{
	struct cfi_entry entry, cie_entry;

	if (!read_entry(reader, &reader->fdes, address, &entry) || entry.is_cie)
		return false;
	if (!reader->has_cie || reader->cie_address != entry.cie_address) {
		reader->cie_address = entry.cie_address;
		reader->has_cie =
			read_entry(reader, &reader->cies, entry.cie_address, &cie_entry) &&
			cfi_cie__parse(&cie_entry, &reader->cie);
	}
	return reader->has_cie && cfi_fde__parse(&entry, &reader->cie, ret_fde);
}

/* A row that cannot be read sorts last. */
static struct index_row read_row(struct reader *reader, size_t position)
{
	const struct cfi_index *index = reader->index;
	struct index_row row;

	if (index->scanned.count)
		return index->scanned.items[position];

	struct cursor bytes = file_window__read(
		&reader->table, index->table_address + position * HEADER_ROW_SIZE, HEADER_ROW_SIZE);

	row.code_address = index->header_address + (uint64_t)cursor__signed(&bytes, 4);
	row.fde_address = index->header_address + (uint64_t)cursor__signed(&bytes, 4);
	return bytes.failed ? (struct index_row){ UINT64_MAX, UINT64_MAX } : row;
}

/* The last row that starts at or before the address, or else the first. */
static size_t find_row(struct reader *reader, uint64_t address)
{
	size_t low = 0, high = reader->index->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (read_row(reader, middle).code_address <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static bool use_header(struct cfi_index *index)
{
	const struct elf_segment *segment = elf_file__segment_of_type(index->file, PT_GNU_EH_FRAME);

	if (!segment)
		return false;
	index->header_address = segment->address;
	index->header = file_extent__of_segment(index->file, segment->address);

	OWNED_WINDOW window = { .file = index->file, .extent = index->header };
	struct cursor bytes = file_window__read(&window, segment->address, HEADER_MAX_SIZE);
	uint8_t version = cursor__byte(&bytes);
	uint8_t pointer_encoding = cursor__byte(&bytes);
	uint8_t count_encoding = cursor__byte(&bytes);
	uint8_t table_encoding = cursor__byte(&bytes);
	uint64_t entries_address = cursor__pointer(&bytes, pointer_encoding);
	uint64_t count = cursor__pointer(&bytes, count_encoding);

	if (bytes.failed || version != HEADER_VERSION || !count ||
	    table_encoding != (POINTER_FROM_DATA | POINTER_S32) ||
	    count > index->header.size / HEADER_ROW_SIZE)
		return false;
	index->entries = file_extent__of_segment(index->file, entries_address);
	index->table_address = bytes.address;
	index->count = count;
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct index_row *a = left, *b = right;

	return COMPARE(a->code_address, b->code_address) ?: COMPARE(a->fde_address, b->fde_address);
}

/* The rows grow by half, and sorting takes a second copy. */
static bool has_room(const struct cfi_index *index)
{
	size_t count = index->scanned.count;

	if (count < ALWAYS_ALLOWED_FDES || count < index->scanned.capacity ||
	    memory_budget__allows(2 * count * sizeof(struct index_row)))
		return true;
	memory_budget__note_lost_names();
	return false;
}

static bool scan_section(struct cfi_index *index)
{
	bool is_loaded = index->format == CFI_EH_FRAME;
	const struct elf_section *section =
		elf_file__section_named(index->file, is_loaded ? ".eh_frame" : ".debug_frame");

	if (!section || section->type == SHT_NOBITS || section->flags & SHF_COMPRESSED)
		return false;
	index->entries = (struct file_extent){ .offset = section->offset,
					       .size = MIN(section->size, MAX_SCANNED_BYTES),
					       .address = is_loaded ? section->address : 0 };

	OWNED_READER reader = reader__start(index, MAX_SCANNED_BYTES);
	uint64_t address = index->entries.address;

	while (reader.budget && index->scanned.count < MAX_SCANNED_FDES) {
		uint64_t size = entry_size(&reader.fdes, address);
		struct cfi_fde fde;

		if (!size || !has_room(index))
			break;
		/* The linker leaves the FDEs of discarded functions at address 0. */
		if (read_fde(&reader, address, &fde) && fde.range.start)
			VEC_PUSH(&index->scanned, (struct index_row){ fde.range.start, address });
		address += size;
	}
	VEC_SORT(&index->scanned, compare_rows);
	index->count = index->scanned.count;
	return index->count;
}

struct cfi_index *cfi_index__new(const struct elf_file *file, enum cfi_format format)
{
	struct cfi_index index = { .file = file, .format = format };

	if ((format == CFI_EH_FRAME && use_header(&index)) || scan_section(&index))
		return mem__copy(&index, sizeof(index));
	return NULL;
}

void cfi_index__free(struct cfi_index *index)
{
	if (index)
		VEC_DONE(&index->scanned);
	free(index);
}

void cfi_index__paint(const struct cfi_index *index, struct canvas *canvas)
{
	OWNED_READER reader = reader__start(index, MAX_PAINTED_BYTES);

	for (size_t i = find_row(&reader, canvas->range.start); i < index->count && reader.budget;
	     i++) {
		struct index_row row = read_row(&reader, i);
		struct cfi_fde fde;

		if (row.code_address >= canvas->range.end)
			break;
		if (!read_fde(&reader, row.fde_address, &fde) ||
		    fde.range.start != row.code_address)
			continue;

		struct code_range covered = code_range__intersect(fde.range, canvas->range);

		if (covered.start >= covered.end)
			continue;
		/* FDEs that overlap would go over the same bytes again and again. */
		spend(&reader, covered.end - covered.start + reader.cie.instructions.size);
		cfi_program__paint(&reader.cie, &fde, canvas);
	}
}

bool cfi_index__find(const struct cfi_index *index, uint64_t address, struct cfi_fde *ret_fde)
{
	OWNED_READER reader = reader__start(index, MAX_PAINTED_BYTES);
	struct index_row row = read_row(&reader, find_row(&reader, address));
	bool found = read_fde(&reader, row.fde_address, ret_fde) &&
		     code_range__contains(ret_fde->range, address);

	ret_fde->instructions = (struct cursor){};
	return found;
}

struct code_range cfi_index__widest_gap(const struct cfi_index *index, struct code_range limits)
{
	OWNED_READER reader = reader__start(index, MAX_PAINTED_BYTES);
	size_t first = find_row(&reader, limits.start);
	struct index_row row = read_row(&reader, first);
	struct code_range widest = { 0 };

	for (size_t i = first + 1; i <= MIN(index->count, MAX_SCANNED_FDES) && reader.budget &&
				   row.code_address < limits.end;
	     i++) {
		struct index_row next = i < index->count ? read_row(&reader, i)
							 : (struct index_row){ UINT64_MAX, 0 };
		struct code_range gap = { row.code_address, next.code_address };
		struct cfi_fde fde;

		/* Only an FDE has its function's end, so few are read. */
		if (gap.end - gap.start > widest.end - widest.start &&
		    read_fde(&reader, row.fde_address, &fde)) {
			gap.start = fde.range.end;
			gap = code_range__intersect(gap, limits);
			if (gap.start < gap.end && gap.end - gap.start > widest.end - widest.start)
				widest = gap;
		}
		row = next;
	}
	return widest;
}
