#include "libtrace/runtime/cpython/lines.h"

#include "libtrace/base/mem.h"
#include "libtrace/runtime/job_memory.h"

#define MAX_TABLE_BYTES (1 << 20)
#define INSTRUCTION_BYTES 2
#define NO_LINE_3_10 (-128)
#define ROW_START 0x80

/* The forms of a row, from 3.11 on. Those below the first stay on their line. */
enum {
	ROW_NEAR = 10, /* and the next two: so many lines further on */
	ROW_NO_COLUMNS = 13,
	ROW_LONG,
	ROW_NO_LINE,
};

/* Pairs of bytes: how far on the next line starts, and how it differs. */
static uint32_t find_in_3_9(const struct cpython_lines *lines, int64_t offset)
{
	uint32_t line = lines->first;

	for (size_t at = 0; at + 1 < lines->size && (offset -= lines->bytes[at]) >= 0; at += 2)
		line += (int8_t)lines->bytes[at + 1];
	return line;
}

/* Pairs of bytes: the length of a range, and how its line differs. */
static uint32_t find_in_3_10(const struct cpython_lines *lines, int64_t offset)
{
	uint32_t line = lines->first;

	for (size_t at = 0; at + 1 < lines->size; at += 2) {
		bool has_line = (int8_t)lines->bytes[at + 1] != NO_LINE_3_10;

		line += has_line ? (int8_t)lines->bytes[at + 1] : 0;
		offset -= lines->bytes[at];
		if (offset < 0)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits to a byte, lowest first, and the lowest of all is the sign. */
static uint32_t read_difference(const struct cpython_lines *lines, size_t at)
{
	uint32_t number = 0;

	for (uint32_t shift = 0; at < lines->size && shift < 32; shift += 6) {
		number |= (lines->bytes[at] & 0x3fU) << shift;
		if (!(lines->bytes[at++] & 0x40))
			break;
	}
	return number & 1 ? -(number >> 1) : number >> 1;
}

/* A row's first byte has its form, and how many instructions it covers. */
static uint32_t find_in_3_11(const struct cpython_lines *lines, int64_t offset)
{
	uint32_t line = lines->first;

	for (size_t at = 0; at < lines->size; at++) {
		uint32_t head = lines->bytes[at], form = head >> 3 & 15;

		if (!(head & ROW_START))
			continue;
		if (form == ROW_NO_COLUMNS || form == ROW_LONG)
			line += read_difference(lines, at + 1);
		else if (form >= ROW_NEAR && form != ROW_NO_LINE)
			line += form - ROW_NEAR;
		offset -= ((head & 7) + 1LL) * INSTRUCTION_BYTES;
		if (offset < 0)
			return form == ROW_NO_LINE ? 0 : line;
	}
	return 0;
}

uint32_t cpython_lines__find(const struct cpython_lines *lines, int64_t offset)
{
	if (offset < 0)
		return offset >= -INSTRUCTION_BYTES ? lines->first : 0;
	if (lines->minor == 9)
		return find_in_3_9(lines, offset);
	return lines->minor == 10 ? find_in_3_10(lines, offset) : find_in_3_11(lines, offset);
}

void cpython__find_line(struct peek *peek, const struct runtime_file *file,
			struct runtime_name *name)
{
	const struct cpython_layout *layout = &file->cpython;
	uint64_t table = peek__number(peek, name->code + layout->code_lines, 8);
	uint64_t size = peek__number(peek, table + offsetof(struct cpython_bytes, size), 8);
	uint32_t first = peek__number(peek, name->code + layout->code_first_line, 4);

	if (size > MAX_TABLE_BYTES || !first)
		return;

	OWNED_MEM uint8_t *bytes = mem__alloc(size + 1, 1);
	struct job_memory memory = { .peek = *peek };
	int64_t unit = layout->minor == 10 ? INSTRUCTION_BYTES : 1;

	/* Checked last, so that the code cannot have been replaced while it was being read. */
	if (peek__read(peek, table + offsetof(struct cpython_bytes, first), bytes, size) &&
	    cpython__check_lines(layout, name->code, &memory) == name->check)
		name->line = cpython_lines__find(
			&(struct cpython_lines){ layout->minor, first, bytes, size },
			(int32_t)name->position * unit);
}
