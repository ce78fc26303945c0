#include "libtrace/runtime/v8/code.h"

#include "libtrace/runtime/job_memory.h"

#include "bpf/abi/runtime/v8_name.h"

#define BLOCK_BYTES 512
#define MAX_CODE_BYTES (256 << 10)
/* Of words that might be a code object's first. Each costs a system call or two. */
#define MAX_CANDIDATES 1024

#define STREAM_CODE 8
#define WRAPPER_SHARED 8
#define WEAK_REFERENCE 2ULL

uint32_t v8_array__length(void *memory, uint64_t array)
{
	return v8__integer(v8__field(memory, array, V8_ARRAY_LENGTH));
}

uint64_t v8_array__item(void *memory, uint64_t array, uint64_t index)
{
	if (index >= v8_array__length(memory, array))
		return V8_TAG;
	return v8__field(memory, array, V8_ARRAY_ITEMS + 8 * index) & ~WEAK_REFERENCE;
}

static bool may_be_map(uint64_t word)
{
	return (word & 7) == V8_TAG && word >> 20 && !(word >> 48);
}

/* An array has its length where a map has its type. But only a map's map is its own map. */
static bool is_map(void *memory, uint64_t object)
{
	uint64_t map = v8__field(memory, object, 0);

	return may_be_map(map) && v8__field(memory, map, 0) == map;
}

/* Nothing leads from an address to its code but the header before it. Returns that, or 0. */
static uint64_t find_header(uint32_t type, uint64_t address, void *memory)
{
	uint64_t words[BLOCK_BYTES / 8];
	int candidates = 0;

	for (uint64_t end = address & ~7ULL; address - end < MAX_CODE_BYTES;) {
		uint64_t start = (end - 1) & ~(uint64_t)(BLOCK_BYTES - 1);

		if (!end || !runtime_read(memory, start, words, end - start))
			return 0;
		for (; end > start; end -= 8) {
			uint64_t word = words[(end - start) / 8 - 1];

			if (!may_be_map(word))
				continue;
			if (v8__type(memory, end - 8 + V8_TAG) == type && is_map(memory, word))
				return end - 8;
			if (++candidates == MAX_CANDIDATES)
				return 0;
		}
	}
	return 0;
}

bool v8_code__find(const struct v8_process *process, uint64_t address, struct v8_code *ret_code,
		   void *memory)
{
	const struct v8_code_layout *layout = &process->code;

	if (!layout->code_type || !layout->header_size)
		return false;

	uint64_t header = find_header(layout->stream_type ?: layout->code_type, address, memory);
	uint64_t code = header + V8_TAG;

	if (!header || address < header + layout->header_size)
		return false;
	if (layout->stream_type)
		code = v8__field(memory, code, STREAM_CODE);
	if (v8__type(memory, code) != layout->code_type)
		return false;

	uint64_t data = v8__field(memory, code, layout->deoptimization);
	uint64_t owner = v8_array__item(memory, data, layout->inlinings_index - 1);

	if (layout->wrapper_type && v8__type(memory, owner) == layout->wrapper_type)
		owner = v8__field(memory, owner, WRAPPER_SHARED);
	if (v8__type(memory, owner) != process->layout.shared_type)
		return false;
	*ret_code = (struct v8_code){ code, header + layout->header_size, owner, data,
				      v8__field(memory, code, layout->deoptimization + 8) };
	return true;
}
