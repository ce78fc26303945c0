/* Numbers in groups of seven bits, lowest first, so that most take a byte or two. */
#pragma once

#include <stdint.h>

#define VARINT_MORE 0x80
#define VARINT_MAX_BYTES 10

/* Returns the end of what it wrote. */
static inline uint8_t *varint__write(uint8_t *out, uint64_t number)
{
	for (; number >= VARINT_MORE; number /= VARINT_MORE)
		*out++ = VARINT_MORE | number % VARINT_MORE;
	*out++ = number;
	return out;
}

/* Only for what varint__write() wrote: it checks no bound. */
static inline uint64_t varint__read(const uint8_t **cursor)
{
	uint64_t number = 0, scale = 1;

	do {
		number += **cursor % VARINT_MORE * scale;
		scale *= VARINT_MORE;
	} while (*(*cursor)++ & VARINT_MORE);
	return number;
}
