/* Whatever a PHP process's memory holds, its readers must end and stay within bounds. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/name_text.h"

#define ARENA_WORDS 512
#define ARENA_START 0x10000

static uint64_t arena[ARENA_WORDS];

static bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	uint64_t offset = address - ARENA_START;

	memset(out, 0, size);
	if (offset > sizeof(arena) || size > sizeof(arena) - offset)
		return false;
	memcpy(out, (const char *)arena + offset, size);
	return true;
}

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	return runtime_read(memory, address, word, sizeof(*word));
}

#include "bpf/abi/unwind/unwind_step.h"

#include "bpf/abi/runtime/chain_steps.h"
#include "bpf/abi/runtime/jit_steps.h"

/* A byte makes a word: a pointer into the arena, a string's first word, or a small number. */
static void fill_arena(const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < ARENA_WORDS; i++) {
		uint8_t byte = i < size ? data[i] : 0;

		arena[i] = byte & 0x80	  ? ARENA_START + (byte & 0x7f) * sizeof(*arena)
			   : byte == 0x7f ? (uint64_t)PHP_TYPE_STRING << 32
			   : byte & 0x40  ? (uint64_t)(byte & 0x3f) * 16
					  : byte;
	}
}

static void format(const struct runtime_name *name)
{
	char text[RUNTIME_TEXT_BYTES];

	php_runtime.format_name(name, text);

	size_t size = strlen(text);
	const char *file = name_text__split(text);

	assert(!file || strlen(text) + strlen(" ()") + strlen(file) == size);
}

static void walk_chain(void)
{
	const struct runtime_file file = { .kind = RUNTIME_KIND(php),
					   .php = { 0, 28, 24, 8, true } };
	struct chain_cursor cursor = { .pinned = arena[1] };
	struct runtime_name name;

	chain__start(&file, ARENA_START, &cursor, NULL);
	if (chain__search(&file, &cursor, NULL) != CHAIN_FOUND)
		return;
	while (cursor.frame) {
		enum runtime_role role = chain__step(&file, &cursor, &name, NULL);

		if (role == ROLE_CHAIN_CUT)
			return;
		if (role != ROLE_CHAIN_SKIP)
			format(&name);
		assert(cursor.steps <= MAX_STACK_WORDS);
	}
}

static void step_compiled_code(bool has_frame_pointer)
{
	const struct runtime_process process = { .kind = RUNTIME_KIND(php),
						 .php = { .loop_pc = 1,
							  .return_offset = 56,
							  .has_frame_pointer = has_frame_pointer,
							  .callers = { { 8, 8 } } } };
	struct unwind_state state = { .sp = arena[0], .fp = { arena[1], UNWIND_VALUE_IN_MEMORY } };
	struct jit_frame frame;

	if (jit__step(&process, &state, &frame, NULL) == UNWIND_MORE)
		assert(state.pc == 1 && state.sp >= arena[0] && !frame.role);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct runtime_name name = {};

	fill_arena(data, size);
	walk_chain();
	step_compiled_code(size % 2);
	if (size)
		memcpy(&name, data, MIN(size, sizeof(name)));
	format(&name);
	return 0;
}
