/*
 * What the parsers say does not depend on how the bytes are split, or on what lies around them.
 * The input is what the client and the server say in turn, parted by SEPARATOR.
 */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "tests/unit/conversation.h"

#define SEPARATOR "~~"

static void converse(struct conversation *talk, const uint8_t *data, size_t size, size_t piece)
{
	const uint8_t *end = data + size;

	for (size_t turn = 0; data < end; turn++) {
		const uint8_t *stop = memmem(data, end - data, SEPARATOR, strlen(SEPARATOR)) ?: end;

		for (size_t count; data < stop; data += count) {
			count = (size_t)(stop - data) < piece ? (size_t)(stop - data) : piece;
			conversation__feed(talk, turn % 2, data, count, turn);
		}
		data = stop == end ? end : stop + strlen(SEPARATOR);
	}
	conversation__close(talk);
}

/* Where PostgreSQL and MySQL start alike, the size of the call decides. */
static bool may_depend_on_size(const uint8_t *data, size_t size)
{
	return memmem(data, size, "\0\0\0\x16", 4) || memmem(data, size, "\0\0\0\x17", 4);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct conversation whole, split;

	whole = (struct conversation){ .window = PROTOCOL_WINDOW, .junk = '\n' };
	split = (struct conversation){ .window = 1 + size % 5, .junk = size };
	converse(&whole, data, size, SIZE_MAX);
	converse(&split, data, size, may_depend_on_size(data, size) ? SIZE_MAX : 1 + size % 11);
	assert(!strcmp(whole.log, split.log) && whole.protocol == split.protocol);
	return 0;
}
