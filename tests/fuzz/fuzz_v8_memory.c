/* Whatever V8's heap holds, its readers must end and stay within bounds. */
#include <assert.h>
#include <string.h>
#include <sys/uio.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/runtime/v8/maglev.h"
#include "libtrace/runtime/job_memory.h"

#define ARENA_START 0x100000
/* The first are maps, each of the type that is its index. */
#define MAP_COUNT 64
#define MAP_WORDS 2
#define HEAP_WORDS 256
#define HEAP_START (ARENA_START + MAP_COUNT * MAP_WORDS * 8)
#define CALLABLE 63

static uint64_t arena[MAP_COUNT * MAP_WORDS + HEAP_WORDS];

/* It takes the C library's place. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t tid, const struct iovec *local, unsigned long local_count,
			 const struct iovec *far, unsigned long far_count, unsigned long flags)
{
	uint64_t offset = (uintptr_t)far->iov_base - ARENA_START;

	if (offset > sizeof(arena) || local->iov_len > sizeof(arena) - offset)
		return 0;
	memcpy(local->iov_base, (const char *)arena + offset, local->iov_len);
	return (ssize_t)local->iov_len;
}

/* Two bytes make a word: an object, a map, an integer or a length, or bytes. */
static uint64_t make_word(uint8_t kind, uint8_t value)
{
	/* In a table of places, the entry that leads into the first inlined call. */
	if (kind == 0xff)
		return 0x108080808000 | value;
	switch (kind % 4) {
	case 0:
		return HEAP_START + value * 8 + 1;
	case 1:
		return ARENA_START + value % MAP_COUNT * MAP_WORDS * 8 + 1;
	case 2:
		return (uint64_t)value << 32 << kind / 4 % 32;
	default:
		return (uint64_t)(value | kind / 4 << 8) << (kind & 4 ? 0 : 24);
	}
}

static void fill_arena(const uint8_t *data, size_t size)
{
	/* Strings' types are the low ones. */
	for (uint64_t i = 0; i < MAP_COUNT; i++) {
		arena[i * MAP_WORDS] = ARENA_START + 1;
		arena[i * MAP_WORDS + 1] =
			(i < 16 ? i : 0x100 + i) << 32 | (i == CALLABLE ? 2ULL << 48 : 0);
	}
	for (size_t i = 0; i < HEAP_WORDS; i++)
		arena[(size_t)MAP_COUNT * MAP_WORDS + i] =
			2 * i + 1 < size ? make_word(data[2 * i], data[2 * i + 1]) : 0;
}

static void read_frame(const struct runtime_process *process)
{
	const uint64_t *heap = arena + (size_t)MAP_COUNT * MAP_WORDS;
	const struct stepped_frame frame = { .address = HEAP_START + (HEAP_WORDS - 8) * 8,
					     .slots = { heap[0], heap[1], heap[2], heap[3] },
					     .slot_count = STEPPED_SLOTS,
					     .is_anonymous = true };
	static struct jit_names names;
	struct runtime_name name;
	char text[RUNTIME_TEXT_BYTES];
	uint32_t ends = 0;

	if (v8_runtime.copy_name(&(struct peek){}, process, &frame, &name) == NAMING_DONE) {
		assert(name.function_size <= sizeof(name.function));
		assert(name.source_size <= sizeof(name.source) && !name.scope[0]);
		v8_runtime.format_name(&name, text);
	}
	names.count = names.size = 0;
	v8_runtime.name_frame(&(struct peek){}, process,
			      &(struct jit_frame){ ROLE_COMPILED, frame.address, 0 }, &names);
	for (uint32_t i = 0; i < names.size; i++)
		ends += !names.text[i];
	assert(ends == names.count && names.count != 1);
}

/* The first byte is where a recipe starts in the rest, and one safepoint leads to it. */
static void read_recipe(const uint8_t *data, size_t size)
{
	uint64_t *heap = arena + (size_t)MAP_COUNT * MAP_WORDS;
	const struct v8_code code = { .object = HEAP_START + 1,
				      .start = HEAP_START + 8 * 8,
				      .data = HEAP_START + 11 * 8 + 1 };
	uint32_t literals[V8_MAX_INLINED_DEPTH];

	size = MIN(size - 1, (size_t)(HEAP_WORDS - 30) * 8);
	memset(heap, 0, 30 * sizeof(*heap));
	heap[8] = 1ULL << 32;
	heap[9] = 0x91;
	heap[10] = 0x0101;
	heap[12] = 15ULL << 32;
	heap[13] = HEAP_START + 28 * 8 + 1;
	heap[26] = (uint64_t)data[0] << 32;
	heap[29] = (uint64_t)size << 32;
	memcpy(heap + 30, data + 1, size);
	assert(v8_maglev__find_functions(&code, code.start + 1, literals, &(struct job_memory){}) <=
	       V8_MAX_INLINED_DEPTH);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct runtime_process process = {
		.kind = RUNTIME_KIND(v8),
		.v8 = { .layout = { .function_shared = 8,
				    .shared_name = 16,
				    .shared_script = 24,
				    .script_name = 8,
				    .scope_locals_index = 1,
				    .shared_type = 0x110,
				    .scope_type = 0x111,
				    .script_type = 0x112 },
			.code = { .release = size % 2	? 1002
					     : size % 4 ? 1306
							: 1406,
				  .code_type = 0x113,
				  .stream_type = size % 2 ? 0 : 0x114,
				  .wrapper_type = size % 2 ? 0 : 0x115,
				  .header_size = 32,
				  .deoptimization = 8,
				  .inlinings_index = 2 } },
	};
	struct runtime_name name = {};
	char text[RUNTIME_TEXT_BYTES];

	fill_arena(data, size);
	read_frame(&process);
	if (!size)
		return 0;
	read_recipe(data, size);
	memcpy(&name, data, MIN(size, sizeof(name)));
	v8_runtime.format_name(&name, text);
	return 0;
}
