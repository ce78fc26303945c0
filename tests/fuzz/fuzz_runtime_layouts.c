/* CPython's table of offsets, the code of HotSpot's interpreter, both's lines, and Go's prologues.
 */
#include <assert.h>
#include <elf.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/probe/code/go_entry.h"
#include "libtrace/runtime/cpython/lines.h"
#include "libtrace/runtime/cpython/offsets.h"
#include "libtrace/runtime/hotspot/edge.h"
#include "libtrace/runtime/hotspot/stream.h"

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

static void read_as_lines(const uint8_t *data, size_t size)
{
	for (uint32_t minor = 9; minor <= 11; minor++)
		cpython_lines__find(&(struct cpython_lines){ minor, 1, data, size }, (int64_t)size);
	for (uint32_t release = 17; release <= 21; release += 4) {
		struct hotspot_stream stream = { data, size, release, false };

		hotspot_stream__line(&stream, size);
		assert(stream.size <= size);
	}
}

static void read_as_go(const uint8_t *data, size_t size, uint16_t machine)
{
	uint8_t code[GO_ENTRY_BYTES] = {};

	if (size)
		memcpy(code, data, MIN(size, sizeof(code)));
	assert(go_entry__find(machine, code) < sizeof(code));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (uint32_t minor = CPYTHON_OFFSETS_MINOR; minor <= CPYTHON_NEWEST_MINOR; minor++)
		read_as_offsets(data, size, minor);
	read_as_codelet(data, size, true);
	read_as_codelet(data, size, false);
	read_as_lines(data, size);
	read_as_go(data, size, EM_X86_64);
	read_as_go(data, size, EM_AARCH64);
	return 0;
}
