#include "libtrace/unwind/cursor.h"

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

	return cursor__sign_extend(value, bits);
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
