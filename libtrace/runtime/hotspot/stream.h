/* The streams of bytes and packed numbers in which HotSpot keeps scopes, lines and fields. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Past its end a stream gives zeroes, and is spent. */
struct hotspot_stream {
	const uint8_t *bytes;
	size_t size;
	uint32_t release;
	bool is_spent;
};

#define HOTSPOT_MAX_NUMBER_BYTES 5

uint32_t hotspot_stream__number(struct hotspot_stream *stream);
/* Takes the stream for a method's table of lines. Returns 0 if that has none for the bytecode. */
uint32_t hotspot_stream__line(struct hotspot_stream *stream, uint32_t bytecode);
