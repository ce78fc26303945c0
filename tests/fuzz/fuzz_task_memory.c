/* Whatever a target's memory holds, the readers of its tasks must end and stay within bounds. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/tasks/asyncio/asyncio.h"
#include "libtrace/tasks/go/goroutines.h"
#include "tests/unit/go_workload.h"

#define ARENA_WORDS 256

static uint64_t arena[ARENA_WORDS];
static struct task_tally tally;
static struct go_program *program;
static const char *const types[] = { "coroutine", "coroutine_wrapper", "a.Future", "" };

static uint64_t go_bias(void)
{
	return (uintptr_t)arena - program->layout.goroutines;
}

/* A byte makes a word: a pointer into the arena, to a type or into Go's code, or a small number. */
static uint64_t word_of(uint8_t byte)
{
	struct go_function function;

	if (byte & 0x80)
		return (uintptr_t)&arena[byte & 0x7f];
	if (byte < 0x40)
		return byte < 0x3c ? byte : (int64_t)byte - 0x40;
	if (byte < 0x40 + ARRAY_SIZE(types))
		return (uintptr_t)&types[byte - 0x40];
	gopclntab__function(program->table, (size_t)8 * byte, &function);
	return go_bias() + (function.start + function.end) / 2;
}

static void open_program(void)
{
	size_t size;
	OWNED_MEM char *image = go_workload__load(&size);
	struct elf_file *elf = elf_file__from_memory(image, size);
	char release[GO_RELEASE_BYTES];
	const char *problem;

	task_tally__init(&tally);
	go_layout__read_release(elf, release);
	program = go_program__new(elf, "a", release, &tally, true, &problem);
	assert(program);
}

static void read_go(void)
{
	OWNED(goroutines) *goroutines = goroutines__new(program, go_bias(), true);

	/* The first is a goroutine, whatever else it holds. */
	arena[0] = (uintptr_t)&arena[2];
	arena[1] = 1 + arena[1] % 4;
	arena[2] = (uintptr_t)&arena[6];
	arena[6 + program->layout.g.self / sizeof(*arena)] = arena[2];
	for (int i = 0; i < 2; i++)
		goroutines__sample(goroutines, getpid(), UINT64_MAX);
}

static void read_python(void)
{
	const struct asyncio_process process = {
		.layout = { .python = { .interpreter_next = 8,
					.interpreter_threads = 16,
					.code_file = 8,
					.code_lines = 8,
					.code_first_line = 16,
					.minor = 14,
					.wants_lines = true,
					.ascii_size = 40,
					.compact_size = 56 },
			    .interpreter_tasks = 24,
			    .task_node = 24,
			    .task_coroutine = 40,
			    .task_waiter = 48,
			    .future_state = 24,
			    .coroutine_state = 24,
			    .coroutine_code = 32,
			    .coroutine_instruction = 40,
			    .coroutine_top = 48 },
		.runtime = (uintptr_t)arena,
	};

	/* One interpreter, whose list has a first task. */
	arena[0] = (uintptr_t)&arena[1];
	arena[2] = 0;
	arena[4] = (uintptr_t)&arena[9];
	arena[10] = (uintptr_t)&arena[4];
	asyncio__sample(&process, getpid(), &tally, UINT64_MAX);
}

static void parse_tables(const uint8_t *data, size_t size)
{
	uint64_t words[CPYTHON_OFFSETS_WORDS + ASYNCIO_TABLE_WORDS] = {};
	char release[PYTHON_RELEASE_BYTES];
	struct asyncio_layout layout;

	memcpy(words, data, MIN(size, sizeof(words)));
	asyncio_layout__knows(words, release);
	memcpy(words, "xdebugpy", sizeof(*words));
	if (!asyncio_layout__parse(words, words + CPYTHON_OFFSETS_WORDS, &layout))
		assert(layout.task_waiter < ASYNCIO_OBJECT_BYTES &&
		       layout.coroutine_top < ASYNCIO_OBJECT_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	if (!program)
		open_program();
	for (size_t i = 0; i < ARENA_WORDS; i++)
		arena[i] = word_of(i + 1 < size ? data[i + 1] : 0);
	task_tally__begin_sample(&tally, &(struct task_owner){}, 1);
	if (data[0] & 1)
		read_go();
	else
		read_python();
	parse_tables(data, size);
	task_tally__reset(&tally);
	return 0;
}
