#include "libtrace/io/protobuf.h"

#include <string.h>

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

void protobuf__varint(struct protobuf *message, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		VEC_PUSH(&message->bytes, (uint8_t)(value | 0x80));
	VEC_PUSH(&message->bytes, (uint8_t)value);
}

void protobuf__number(struct protobuf *message, unsigned int field, uint64_t value)
{
	if (!value)
		return;
	protobuf__varint(message, field << 3 | WIRE_VARINT);
	protobuf__varint(message, value);
}

void protobuf__bytes(struct protobuf *message, unsigned int field, const void *data, size_t size)
{
	protobuf__varint(message, field << 3 | WIRE_BYTES);
	protobuf__varint(message, size);
	if (!size)
		return;
	VEC_RESERVE(&message->bytes, size);
	memcpy(message->bytes.items + message->bytes.count, data, size);
	message->bytes.count += size;
}

void protobuf__nest(struct protobuf *message, unsigned int field, struct protobuf *inner)
{
	protobuf__bytes(message, field, inner->bytes.items, inner->bytes.count);
	VEC_DONE(&inner->bytes);
}
