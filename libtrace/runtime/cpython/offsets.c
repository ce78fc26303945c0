#include "libtrace/runtime/cpython/offsets.h"

#include <string.h>

#include "libtrace/base/macros.h"

#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 2
#define MAX_FIELD_OFFSET (1 << 20)
#define COMPACT_STRING_EXTRA 16

/* Each field holds the index of its word. */
static const struct cpython_layout debug_indexes[] = {
	{ .runtime_interpreters = 5,
	  .interpreter_next = 8,
	  .interpreter_threads = 9,
	  .thread_next = 21,
	  .thread_frame = 23,
	  .thread_id = 24,
	  .frame_previous = 29,
	  .frame_code = 30,
	  .frame_entry = 33,
	  .code_file = 35,
	  .code_name = 37,
	  .ascii_size = 70,
	  .frame_instruction = 31,
	  .code_lines = 38,
	  .code_first_line = 39,
	  .code_bytecode = 43 },
	{ .runtime_interpreters = 5,
	  .interpreter_next = 8,
	  .interpreter_threads = 9,
	  .thread_next = 24,
	  .thread_frame = 26,
	  .thread_id = 27,
	  .frame_previous = 32,
	  .frame_code = 33,
	  .frame_entry = 36,
	  .code_file = 40,
	  .code_name = 42,
	  .ascii_size = 80,
	  .frame_instruction = 34,
	  .code_lines = 43,
	  .code_first_line = 44,
	  .code_bytecode = 48 },
};

_Static_assert(ARRAY_SIZE(debug_indexes) == CPYTHON_NEWEST_MINOR - CPYTHON_OFFSETS_MINOR + 1,
	       "a row for each release");

const char *cpython_offsets__parse(const uint64_t words[CPYTHON_OFFSETS_WORDS], uint32_t minor,
				   struct cpython_layout *layout)
{
	uint32_t fields[sizeof(*layout) / sizeof(uint32_t)];

	if (memcmp(words, DEBUG_COOKIE, sizeof(words[0])) != 0)
		return "lacks its table of offsets";
	if (words[DEBUG_FREE_THREADED])
		return "is a free-threaded build";
	memcpy(fields, &debug_indexes[minor - CPYTHON_OFFSETS_MINOR], sizeof(fields));
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint64_t offset = fields[i] ? words[fields[i]] : 0;

		if (offset > MAX_FIELD_OFFSET)
			return "has a damaged table of offsets";
		fields[i] = offset;
	}
	memcpy(layout, fields, sizeof(fields));
	layout->minor = minor;
	layout->entry = CPYTHON_ENTRY_SHIM;
	layout->compact_size = layout->ascii_size + COMPACT_STRING_EXTRA;
	return NULL;
}
