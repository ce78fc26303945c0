#include "libtrace/profile/read/wire.h"

enum {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_BYTES = 2,
	WIRE_32_BITS = 5,
};

bool wire__varint(struct wire *wire, uint64_t *ret_value)
{
	uint64_t value = 0;

	if (!wire->size)
		return false;
	for (unsigned int shift = 0; wire->size && shift < 64; shift += 7) {
		uint8_t byte = *wire->bytes++;

		wire->size--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80)) {
			*ret_value = value;
			return true;
		}
	}
	wire->failed = true;
	return false;
}

/* More than any message holds, if it cannot be told. */
static uint64_t body_size(struct wire *wire, uint64_t type)
{
	struct wire ahead = *wire;
	uint64_t value;

	switch (type) {
	case WIRE_VARINT:
		return wire__varint(&ahead, &value) ? wire->size - ahead.size : UINT64_MAX;
	case WIRE_BYTES:
		return wire__varint(wire, &value) ? value : UINT64_MAX;
	case WIRE_64_BITS:
		return sizeof(uint64_t);
	case WIRE_32_BITS:
		return sizeof(uint32_t);
	default:
		return UINT64_MAX;
	}
}

bool wire__next(struct wire *wire, struct wire_field *ret_field)
{
	uint64_t tag, size;

	if (!wire__varint(wire, &tag))
		return false;
	size = body_size(wire, tag & 7);
	if (size > wire->size || !(tag >> 3)) {
		wire->failed = true;
		return false;
	}
	*ret_field = (struct wire_field){ tag >> 3, { .bytes = wire->bytes, .size = size } };
	wire->bytes += size;
	wire->size -= size;
	return true;
}

uint64_t wire__number(struct wire message, uint64_t number)
{
	uint64_t value = 0;

	for (struct wire_field field; wire__next(&message, &field);)
		if (field.number == number)
			wire__varint(&field.body, &value);
	return value;
}
