#include "libtrace/sym/perf_map_index.h"

#include <ctype.h>
#include <string.h>

#include "bpf/abi/sym/perf_map.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"
#include "libtrace/sys/memory_budget.h"

/* Past either, the oldest lines are forgotten. */
#define MAX_ENTRIES (2 << 20)
#define MAX_UNREAD_BYTES (256 << 20)

/* With a cell of its own, while the tables are being enlarged. */
#define WORST_ENTRY_BYTES 160
#define FEW_ENTRIES 4096

#define READ_BYTES (64 << 10)
#define SAMPLE_BYTES 128
#define MAX_BUCKET_STEPS 65536

/*
 * An entry is filed by where it starts, in the finest grid whose cells are as large as it is.
 * Whatever covers an address then starts in that address's cell, or the one before, of some grid.
 */
static const unsigned int grid_shifts[] = { 12, 17, 22, 27, 32 };

struct entry {
	uint64_t start;
	uint64_t line_at : LISTING_SIZE_BITS;
	uint64_t update : 64 - LISTING_SIZE_BITS; /* the one that brought it; it wraps around */
	uint32_t size;
	uint32_t older; /* the index plus one of the next entry in its cell */
};

struct perf_map_index {
	struct guarded_file *file;
	VEC(struct entry) entries; /* oldest first */
	struct table cells;	   /* to the index plus one of the newest entry */

	uint64_t seen_size, seen_mtime_ns;
	uint64_t updates;
	uint64_t read_to;
	bool in_long_line;	 /* read_to lies within a line that is being skipped */
	char tail[SAMPLE_BYTES]; /* what precedes read_to, to tell a rewrite from an append */
};

struct perf_map_index *perf_map_index__new(struct guarded_file *file)
{
	struct perf_map_index *index = MEM_NEW(struct perf_map_index);

	index->file = file;
	index->cells = TABLE_OF(uint64_t, uint32_t);
	return index;
}

static void forget_all(struct perf_map_index *index)
{
	VEC_DONE(&index->entries);
	table__done(&index->cells);
	index->read_to = index->seen_size = 0;
	index->in_long_line = false;
}

void perf_map_index__free(struct perf_map_index *index)
{
	if (!index)
		return;
	forget_all(index);
	guarded_file__free(index->file);
	free(index);
}

static bool parse_hex_field(char **text, uint64_t *ret_value)
{
	*text += strspn(*text, " \t");
	if (!isxdigit((unsigned char)**text))
		return false;
	errno = 0;
	*ret_value = strtoull(*text, text, 16);
	return !errno && (**text == ' ' || **text == '\t');
}

/* Returns the name, which it trims in place, or NULL. */
static const char *parse_line(char *line, struct entry *ret_entry)
{
	uint64_t start, size;

	if (!parse_hex_field(&line, &start) || !parse_hex_field(&line, &size) || !size ||
	    size > UINT32_MAX || start + size < start)
		return NULL;

	line += strspn(line, " \t");
	size_t length = strlen(line);
	while (length && isspace((unsigned char)line[length - 1]))
		line[--length] = '\0';
	*ret_entry = (struct entry){ .start = start, .size = size };
	return length ? line : NULL;
}

static uint64_t cell_key(size_t grid, uint64_t cell)
{
	return cell * ARRAY_SIZE(grid_shifts) + grid;
}

static void link_entry(struct perf_map_index *index, size_t position)
{
	struct entry *entry = &index->entries.items[position];
	size_t grid = 0;

	while (entry->size > 1ULL << grid_shifts[grid])
		grid++;

	uint64_t key = cell_key(grid, entry->start >> grid_shifts[grid]);
	uint32_t *newest = table__insert(&index->cells, &key, NULL);
	entry->older = *newest;
	*newest = position + 1;
}

static void forget_older_half(struct perf_map_index *index)
{
	size_t kept = index->entries.count / 2 + 1; /* so has_room() is not asked again at once */

	memmove(index->entries.items, index->entries.items + index->entries.count - kept,
		kept * sizeof(struct entry));
	index->entries.count = kept;
	table__done(&index->cells);
	for (size_t i = 0; i < kept; i++)
		link_entry(index, i);
}

static bool has_room(const struct perf_map_index *index)
{
	size_t count = index->entries.count;

	/* The tables grow by doubling. */
	if (count < FEW_ENTRIES || count & (count - 1))
		return true;
	if (count == MAX_ENTRIES)
		return false;
	if (memory_budget__allows(count * WORST_ENTRY_BYTES))
		return true;
	memory_budget__note_lost_names();
	return false;
}

static void add_line(struct perf_map_index *index, char *line, uint64_t line_at)
{
	struct entry entry;

	if (!parse_line(line, &entry))
		return;
	if (!has_room(index))
		forget_older_half(index);
	entry.line_at = line_at;
	entry.update = index->updates;
	VEC_PUSH(&index->entries, entry);
	link_entry(index, index->entries.count - 1);
}

/* Returns how many of the bytes, which lie at read_to, are done with. */
static size_t add_lines(struct perf_map_index *index, char *bytes, size_t size)
{
	size_t used = 0;

	for (char *end; (end = memchr(bytes + used, '\n', size - used)); used = end + 1 - bytes) {
		*end = '\0';
		if (!index->in_long_line)
			add_line(index, bytes + used, index->read_to + used);
		index->in_long_line = false;
	}
	if (used || size < READ_BYTES)
		return used;

	/* Only the start of so long a name would be shown anyway. */
	bytes[size - 1] = '\0';
	if (!index->in_long_line)
		add_line(index, bytes, index->read_to);
	index->in_long_line = true;
	return size;
}

static void read_tail(const struct perf_map_index *index, char ret_tail[SAMPLE_BYTES])
{
	size_t size = MIN(index->read_to, SAMPLE_BYTES);

	memset(ret_tail, 0, SAMPLE_BYTES);
	if (guarded_file__read(index->file, index->read_to - size, ret_tail, size) < 0)
		ret_tail[0] = '\0';
}

void perf_map_index__update(struct perf_map_index *index)
{
	char tail[SAMPLE_BYTES];
	struct file_version version;

	if (guarded_file__version(index->file, &version))
		return;

	uint64_t size = version.size, mtime_ns = version.mtime_ns;
	if (size == index->seen_size && mtime_ns == index->seen_mtime_ns)
		return;

	index->updates++;
	read_tail(index, tail);
	if (size <= index->seen_size || memcmp(tail, index->tail, sizeof(tail)) != 0)
		forget_all(index);
	if (size - index->read_to > MAX_UNREAD_BYTES) {
		forget_all(index);
		index->read_to = size - MAX_UNREAD_BYTES;
		index->in_long_line = true;
	}

	OWNED_MEM char *bytes = mem__resize(NULL, READ_BYTES, 1);
	for (size_t used = 1; used && index->read_to < size; index->read_to += used) {
		ssize_t got = guarded_file__read(index->file, index->read_to, bytes,
						 MIN(READ_BYTES, size - index->read_to));

		used = got > 0 ? add_lines(index, bytes, got) : 0;
	}
	read_tail(index, index->tail);
	index->seen_size = size;
	index->seen_mtime_ns = mtime_ns;
}

bool perf_map_index__hangs(const struct perf_map_index *index)
{
	return guarded_file__hangs(index->file);
}

uint64_t perf_map_index__seen_size(const struct perf_map_index *index)
{
	return index->seen_size;
}

struct search {
	uint64_t listed_size, address;
	const struct entry *listed; /* the newest of those that were */
	const struct entry *later;  /* the best of the others */
};

static void search_cell(const struct perf_map_index *index, uint64_t key, struct search *search)
{
	const uint32_t *first = table__find(&index->cells, &key);
	uint32_t number = first ? *first : 0;

	for (int step = 0; number && step < MAX_BUCKET_STEPS; step++) {
		const struct entry *entry = &index->entries.items[number - 1],
				   *rival = search->later;

		if (search->listed && entry < search->listed)
			return;
		number = entry->older;
		if (search->address - entry->start >= entry->size)
			continue;
		if (entry->line_at < search->listed_size)
			search->listed = entry;
		else if (!rival || (entry->update == rival->update ? entry > rival : entry < rival))
			search->later = entry;
	}
}

static const struct entry *entry_at(const struct perf_map_index *index, uint64_t listed_size,
				    uint64_t address)
{
	struct search search = { .listed_size = listed_size, .address = address };

	for (size_t grid = 0; grid < ARRAY_SIZE(grid_shifts); grid++) {
		uint64_t cell = address >> grid_shifts[grid];

		search_cell(index, cell_key(grid, cell), &search);
		search_cell(index, cell_key(grid, cell - 1), &search);
	}
	return search.listed ?: search.later;
}

bool perf_map_index__find(const struct perf_map_index *index, uint64_t listed_size,
			  uint64_t address, struct perf_map_match *ret_match)
{
	char line[PERF_MAP_MAX_LINE_BYTES];
	struct entry reread;

	const struct entry *entry = entry_at(index, listed_size, address);
	ssize_t size =
		entry ? guarded_file__read(index->file, entry->line_at, line, sizeof(line) - 1) : 0;
	if (size <= 0)
		return false;

	/* The file may be in the middle of a rewrite, so the line must still be whole and the same.
	 */
	char *end = memchr(line, '\n', size);
	if (!end && (size_t)size < sizeof(line) - 1)
		return false;
	*(end ?: line + size) = '\0';

	const char *name = parse_line(line, &reread);
	if (!name || reread.start != entry->start || reread.size != entry->size)
		return false;
	ret_match->start = entry->start;
	memcpy(ret_match->name, name, strlen(name) + 1);
	return true;
}
