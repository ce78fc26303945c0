/* Reads little-endian DWARF data. A read past the end gives zero and sets `failed` for good. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *bytes;
	size_t size;
	uint64_t address; /* of the next byte, for pc-relative pointers */
	bool failed;
};

/* The pointer encodings of .eh_frame: a format, plus what the value is relative to. */
enum {
	POINTER_ABSOLUTE = 0x00,
	POINTER_ULEB = 0x01,
	POINTER_U16 = 0x02,
	POINTER_U32 = 0x03,
	POINTER_U64 = 0x04,
	POINTER_SLEB = 0x09,
	POINTER_S16 = 0x0a,
	POINTER_S32 = 0x0b,
	POINTER_S64 = 0x0c,
	POINTER_FORMAT_MASK = 0x0f,
	POINTER_FROM_PC = 0x10,
	POINTER_FROM_DATA = 0x30,
};

uint64_t cursor__uleb(struct cursor *cursor);
int64_t cursor__sleb(struct cursor *cursor);
/* Absolute or pc-relative; any other encoding fails. */
uint64_t cursor__pointer(struct cursor *cursor, uint8_t encoding);

static inline uint8_t cursor__byte(struct cursor *cursor)
{
	if (!cursor->size) {
		cursor->failed = true;
		return 0;
	}
	cursor->size--;
	cursor->address++;
	return *cursor->bytes++;
}

/* Consumes the next byte if it is this one. */
static inline bool cursor__accept(struct cursor *cursor, uint8_t byte)
{
	if (!cursor->size || *cursor->bytes != byte)
		return false;
	cursor__byte(cursor);
	return true;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor__take(struct cursor *cursor, uint64_t size)
{
	struct cursor part = *cursor;

	if (size > cursor->size) {
		*cursor = (struct cursor){ .failed = true };
		return *cursor;
	}
	part.size = size;
	if (size)
		cursor->bytes += size;
	cursor->size -= size;
	cursor->address += size;
	return part;
}

/* `size` is at most 8. */
static inline uint64_t cursor__unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	if (cursor->size < sizeof(value)) {
		for (size_t i = 0; i < size; i++)
			value |= (uint64_t)cursor__byte(cursor) << (8 * i);
	} else if (size) {
		memcpy(&value, cursor->bytes, sizeof(value));
		value &= UINT64_MAX >> (64 - 8 * size);
		cursor__take(cursor, size);
	}
	return cursor->failed ? 0 : value;
}

static inline int64_t cursor__sign_extend(uint64_t value, size_t bits)
{
	return bits && bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

static inline int64_t cursor__signed(struct cursor *cursor, size_t size)
{
	return cursor__sign_extend(cursor__unsigned(cursor, size), 8 * size);
}
