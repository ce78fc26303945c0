#include "libtrace/unwind/cursor.h"

struct cursor cursor__take(struct cursor *cursor, uint64_t size)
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

uint64_t cursor__unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)cursor__byte(cursor) << (8 * i);
	return cursor->failed ? 0 : value;
}

static int64_t sign_extend(uint64_t value, size_t bits)
{
	if (bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

int64_t cursor__signed(struct cursor *cursor, size_t size)
{
	return sign_extend(cursor__unsigned(cursor, size), 8 * size);
}

static uint64_t read_leb(struct cursor *cursor, size_t *ret_bits)
{
	uint64_t value = 0;
	size_t bits = 0;
	uint8_t byte;

	do {
		byte = cursor__byte(cursor);
		if (bits < 64)
			value |= (uint64_t)(byte & 0x7f) << bits;
		bits += 7;
	} while (byte & 0x80);
	*ret_bits = bits;
	return cursor->failed ? 0 : value;
}

uint64_t cursor__uleb(struct cursor *cursor)
{
	size_t bits;

	return read_leb(cursor, &bits);
}

int64_t cursor__sleb(struct cursor *cursor)
{
	size_t bits;
	uint64_t value = read_leb(cursor, &bits);

	return sign_extend(value, bits);
}

uint64_t cursor__pointer(struct cursor *cursor, uint8_t encoding)
{
	uint64_t base = encoding & POINTER_FROM_PC ? cursor->address : 0;

	switch (encoding & ~POINTER_FROM_PC) {
	case POINTER_ABSOLUTE:
	case POINTER_U64:
	case POINTER_S64:
		return base + cursor__unsigned(cursor, 8);
	case POINTER_ULEB:
		return base + cursor__uleb(cursor);
	case POINTER_U16:
		return base + cursor__unsigned(cursor, 2);
	case POINTER_U32:
		return base + cursor__unsigned(cursor, 4);
	case POINTER_SLEB:
		return base + (uint64_t)cursor__sleb(cursor);
	case POINTER_S16:
		return base + (uint64_t)cursor__signed(cursor, 2);
	case POINTER_S32:
		return base + (uint64_t)cursor__signed(cursor, 4);
	default:
		cursor->failed = true;
		return 0;
	}
}

bool cursor__accept(struct cursor *cursor, uint8_t byte)
{
	if (!cursor->size || *cursor->bytes != byte)
		return false;
	cursor__byte(cursor);
	return true;
}
