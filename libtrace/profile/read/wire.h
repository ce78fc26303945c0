/* Decodes a protocol buffer message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct wire {
	const uint8_t *bytes;
	size_t size;
	bool failed; /* it ended within a field, or had one of no known type */
};

struct wire_field {
	uint64_t number;
	struct wire body; /* a lone number reads as a packed array of one */
};

/* Both return false at the end, and on failure. */
bool wire__varint(struct wire *wire, uint64_t *ret_value);
bool wire__next(struct wire *wire, struct wire_field *ret_field);
/* A field's value, or 0. */
uint64_t wire__number(struct wire message, uint64_t number);
