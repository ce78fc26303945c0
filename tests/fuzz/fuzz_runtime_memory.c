/* Whatever a target's memory holds, the runtimes' readers must end and stay within bounds. */
#include <assert.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/runtime/hotspot/chunks.h"
#include "libtrace/runtime/hotspot/vm_structs.h"

#define ARENA_WORDS 256

static uint64_t arena[ARENA_WORDS];

/* A byte makes a word: half of them point into the arena, and the rest are small numbers. */
static void fill_arena(const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < ARENA_WORDS; i++) {
		uint8_t byte = i < size ? data[i] : 0;

		arena[i] = byte & 0x80 ? (uintptr_t)&arena[byte & 0x7f] : byte;
	}
}

static void read_python(struct job_memory *memory)
{
	const struct runtime_file file = { .kind = RUNTIME_KIND(cpython),
					   .cpython = { .frame_previous = 8,
							.frame_entry = 16,
							.entry = CPYTHON_ENTRY_SHIM,
							.code_file = 8,
							.ascii_size = 40,
							.compact_size = 56,
							.minor = 12,
							.wants_lines = true,
							.code_first_line = 16,
							.code_lines = 24 } };
	struct chain_cursor cursor = { .frame = (uintptr_t)arena };
	enum runtime_role role = ROLE_CHAIN_FRAME;
	struct runtime_name name;
	char text[RUNTIME_TEXT_BYTES];

	while (cursor.frame && role != ROLE_CHAIN_CUT) {
		role = chain__step(&file, &cursor, &name, memory);
		if (role == ROLE_CHAIN_FRAME)
			cpython_runtime.format_name(&name, text);
		if (role == ROLE_CHAIN_FRAME && name.code)
			cpython_runtime.finish_name(&memory->peek, &file, &name);
		assert(cursor.steps < 4ULL * ARENA_WORDS);
	}
}

static void read_java(struct peek *peek, uint32_t release)
{
	const struct runtime_process process = { .hotspot.wants_lines = true,
						 .hotspot.layout = { .release = release,
								     .const_words = 16,
								     .const_flags = 24,
								     .const_code_size = 32,
								     .source_file = 8,
								     .nmethod_pcs = 8,
								     .nmethod_pcs_end = 16,
								     .nmethod_scopes = 24,
								     .nmethod_metadata = 32,
								     .pc_size = 16,
								     .pc_scope = 8,
								     .const_name = 8,
								     .symbol_length = 8,
								     .symbol_body = 16 } };
	static struct jit_names names;

	for (uint64_t role = ROLE_COMPILED; role <= ROLE_STUB; role++) {
		uint32_t ends = 0;

		names.count = names.size = 0;
		hotspot_runtime.name_frame(
			peek, &process, &(struct jit_frame){ role, (uintptr_t)arena, 1 }, &names);
		for (uint32_t i = 0; i < names.size; i++)
			ends += !names.text[i];
		assert(ends == names.count);
	}
}

/* The arena is the code cache, its map of segments and the stack, all at once. */
static void step_java(struct job_memory *memory, uint32_t release)
{
	const struct hotspot_range all = { (uintptr_t)arena, (uintptr_t)(arena + ARENA_WORDS) };
	const struct runtime_process process = {
		.kind = RUNTIME_KIND(hotspot),
		.hotspot = { .layout = { .release = release,
					 .blob_frame_words = 8,
					 .blob_size = 16 },
			     .heaps = { { all, all.start, 6 } },
			     .code = all,
			     .wants_lines = true,
			     .chunks = { .barrier = all.start + 512,
					 .stubs = { all.start + 512, all.start + 640 },
					 .parent = 8,
					 .top = 16,
					 .bottom = 24,
					 .stack = 32 },
			     .interpreter = { all.start, all.start + 256 } },
	};
	struct unwind_state state = { .pc = arena[0],
				      .sp = all.start,
				      .fp = { arena[1], UNWIND_VALUE_KNOWN },
				      .is_innermost = true };
	struct jit_frame frame;

	memory->stack = (const char *)arena;
	memory->stack_start = all.start;
	memory->stack_size = sizeof(arena);
	for (int depth = 0; depth < 8; depth++) {
		if (jit__step(&process, &state, &frame, memory) != UNWIND_MORE)
			break;
	}
}

static void read_vm_structs(struct peek *peek)
{
	struct vm_fact facts[] = { { .type = "A", .field = "B" }, { .type = "A" } };
	struct runtime_build build = {};

	for (size_t i = 0; i < MAX_RUNTIME_PLACES; i++)
		build.places[i] = i * sizeof(*arena);
	vm_structs__read(peek, &build, (uintptr_t)arena, facts, ARRAY_SIZE(facts));
}

static void find_chunks(struct peek *peek)
{
	const uint64_t roots[ROOT_COUNT] = { [ROOT_FIRST_CLASS] = (uintptr_t)arena,
					     [ROOT_CLASS_FIELDS] = 8,
					     [ROOT_CLASS_POOL] = 16 };
	struct hotspot_process jvm = { .layout = { .release = 21, .symbol_body = 8 } };

	hotspot_chunks__find(peek, roots, &jvm);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct job_memory memory = { .peek = { .tgid = getpid(), .tid = getpid() } };
	uint32_t release = (const uint32_t[]){ 8, 17, 25 }[size % 3];
	struct runtime_name name = {};
	char text[RUNTIME_TEXT_BYTES];

	fill_arena(data, size);
	read_python(&memory);
	read_java(&memory.peek, release);
	step_java(&memory, release);
	find_chunks(&memory.peek);
	read_vm_structs(&memory.peek);
	if (size)
		memcpy(&name, data, MIN(size, sizeof(name)));
	cpython_runtime.format_name(&name, text);
	return 0;
}
