/* CPython's table of offsets, and the code of HotSpot's interpreter. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/cpython_offsets.h"
#include "libtrace/runtime/hotspot_edge.h"

static void read_as_offsets(const uint8_t *data, size_t size, uint32_t minor)
{
	uint64_t words[CPYTHON_OFFSETS_WORDS] = {};
	struct cpython_layout layout;

	if (size)
		memcpy(words, data, MIN(size, sizeof(words)));
	if (!cpython_offsets__parse(words, minor, &layout))
		assert(layout.compact_size > layout.ascii_size && layout.frame_code <= 1 << 20);
}

static void read_as_codelet(const uint8_t *data, size_t size, bool is_entry)
{
	struct hotspot_edge edge;

	if (hotspot_edge__find(data, size, is_entry, &edge))
		assert(edge.code.start <= edge.pivot && edge.pivot < edge.code.end &&
		       edge.code.end <= size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (uint32_t minor = CPYTHON_OFFSETS_MINOR; minor <= CPYTHON_NEWEST_MINOR; minor++)
		read_as_offsets(data, size, minor);
	read_as_codelet(data, size, true);
	read_as_codelet(data, size, false);
	return 0;
}
