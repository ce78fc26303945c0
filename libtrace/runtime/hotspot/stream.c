#include "libtrace/runtime/hotspot/stream.h"

/* From this release on, numbers avoid the byte 0. */
#define NO_ZERO_BYTE_RELEASE 20
#define LONG_ROW 0xff

static uint32_t next_byte(struct hotspot_stream *stream)
{
	stream->is_spent = !stream->size;
	if (stream->is_spent)
		return 0;
	stream->size--;
	return *stream->bytes++;
}

/* The UNSIGNED5 coding of Pack200: each byte is worth 64 times the last, and a high one goes on. */
uint32_t hotspot_stream__number(struct hotspot_stream *stream)
{
	uint32_t excluded = stream->release >= NO_ZERO_BYTE_RELEASE, sum = 0;

	for (int i = 0; i < HOTSPOT_MAX_NUMBER_BYTES; i++) {
		uint32_t byte = next_byte(stream);

		sum += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

/* The sign is the lowest bit. */
static uint32_t next_difference(struct hotspot_stream *stream)
{
	uint32_t number = hotspot_stream__number(stream);

	return number >> 1 ^ -(number & 1);
}

/* Each row says where a line starts, as differences from the last. They need not be in order. */
uint32_t hotspot_stream__line(struct hotspot_stream *stream, uint32_t bytecode)
{
	uint32_t start = 0, line = 0, best_start = 0, best_line = 0;

	for (uint32_t row; (row = next_byte(stream));) {
		start += row == LONG_ROW ? next_difference(stream) : row >> 3;
		line += row == LONG_ROW ? next_difference(stream) : row & 7;
		if (start == bytecode && !stream->is_spent)
			return line;
		if (start < bytecode && start >= best_start) {
			best_start = start;
			best_line = line;
		}
	}
	return stream->is_spent ? 0 : best_line;
}
