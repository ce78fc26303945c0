/* Reads Ruby's strings, arrays and tables of lines. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/pointer.h"

#define RUBY_TYPE_MASK 0x1f
#define RUBY_TYPE_STRING 5
#define RUBY_TYPE_ARRAY 7
/* An array that has this flag holds its items, and a string that has it points to its text. */
#define RUBY_EMBEDDING_FLAG (1U << 13)

struct ruby_object {
	__u64 flags, class;
	__u64 length, text;
};

#define RUBY_OBJECT_EMBEDDED 16
#define RUBY_ARRAY_ITEMS 32

/* Returns the address of a string's bytes, or 0. */
ABI_INLINE __u64 ruby__text(const struct ruby_layout *layout, __u64 string, __u64 *ret_size,
			    void *memory)
{
	struct ruby_object object;

	if (!runtime_read(memory, string, &object, sizeof(object)) ||
	    (object.flags & RUBY_TYPE_MASK) != RUBY_TYPE_STRING)
		return 0;
	*ret_size = object.length;
	if (object.flags & RUBY_EMBEDDING_FLAG)
		return object.text;
	if (!layout->has_short_strings)
		return string + __builtin_offsetof(struct ruby_object, text);
	*ret_size = object.flags >> 14 & 31;
	return string + RUBY_OBJECT_EMBEDDED;
}

/* What is no array is returned as it is, and 0 if it cannot be read. */
ABI_INLINE __u64 ruby__item(__u64 array, __u64 index, void *memory)
{
	__u64 flags = runtime__pointer(memory, array), items = array + RUBY_OBJECT_EMBEDDED;

	if ((flags & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY)
		return flags ? array : 0;
	if (!(flags & RUBY_EMBEDDING_FLAG))
		items = runtime__pointer(memory, array + RUBY_ARRAY_ITEMS);
	return runtime__pointer(memory, items + 8 * index);
}

/*
 * A set bit marks each position at which an entry of the table of lines begins, and the number of
 * bits up to a position is kept with them: as it is for the first few, then for blocks and words.
 */
#define RUBY_RANKED_POSITIONS 54
#define RUBY_RANKED_BYTES 48
#define RUBY_BLOCK_BYTES 80

ABI_INLINE __u64 ruby__count_bits(__u64 bits)
{
	bits -= bits >> 1 & 0x5555555555555555ULL;
	bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
	return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

/* 0 if it cannot be read. */
ABI_INLINE __u64 ruby__rank(__u64 index, __u64 position, void *memory)
{
	if (position < RUBY_RANKED_POSITIONS)
		return runtime__pointer(memory, index + position / 9 * 8) >> position % 9 * 7 & 127;
	position -= RUBY_RANKED_POSITIONS;

	__u64 block = index + RUBY_RANKED_BYTES + position / 512 * RUBY_BLOCK_BYTES;
	__u64 word = position / 64 % 8, before[2], bits;

	if (!runtime_read(memory, block, before, sizeof(before)) ||
	    !runtime_read(memory, block + sizeof(before) + 8 * word, &bits, sizeof(bits)))
		return 0;
	return (__u32)before[0] + (word ? before[1] >> (word - 1) * 9 & 511 : 0) +
	       ruby__count_bits(bits << (63 - position % 64));
}

#define RUBY_BODY_CODE 8
#define RUBY_LINES_COUNT 16
#define RUBY_LINES_INDEX 24
#define RUBY_LINE_BYTES 12

/* 0 if pc is not in this body, as when YJIT has yet to set it. */
ABI_INLINE __u32 ruby__line(const struct ruby_layout *layout, __u64 body, __u64 pc, void *memory)
{
	__u64 position = (pc - runtime__pointer(memory, body + RUBY_BODY_CODE)) / 8;
	__u64 lines = body + layout->body_lines, rank = 1;
	__u32 count = runtime__pointer(memory, lines + RUBY_LINES_COUNT);
	__s32 line;

	if (position > runtime__pointer(memory, body) >> 32)
		return 0;
	/* pc is past the instruction that is running. */
	if (count != 1)
		rank = ruby__rank(runtime__pointer(memory, lines + RUBY_LINES_INDEX),
				  position - (position != 0), memory);
	if (rank - 1 >= count ||
	    !runtime_read(memory, runtime__pointer(memory, lines) + (rank - 1) * RUBY_LINE_BYTES,
			  &line, sizeof(line)))
		return 0;
	return line > 0 ? line : 0;
}
