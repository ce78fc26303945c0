/* Encodes a protocol buffer message. All zeroes is an empty one. */
#pragma once

#include <stdint.h>

#include "libtrace/base/vec.h"

struct protobuf {
	VEC(uint8_t) bytes;
};

/* A bare number: an element of a packed array. */
void protobuf__varint(struct protobuf *message, uint64_t value);
/* Leaves out 0, which is every field's default. */
void protobuf__number(struct protobuf *message, unsigned int field, uint64_t value);
void protobuf__bytes(struct protobuf *message, unsigned int field, const void *data, size_t size);
/* Adds a message or a packed array, and frees it. */
void protobuf__nest(struct protobuf *message, unsigned int field, struct protobuf *inner);
