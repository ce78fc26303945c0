#include "libtrace/tasks/asyncio/layout.h"

#include <string.h>

#include "libtrace/base/macros.h"

#define MINOR 14
/* The tables were still changing in the betas. */
#define FIRST_CANDIDATE 0x030e00c1
#define MAX_OFFSET (1 << 20)

/* Words of _Py_DebugOffsets. */
enum {
	PYTHON_VERSION = 1,
	PYTHON_FRAME_INSTRUCTION = 34,
	PYTHON_FRAME_TOP = 37,
	PYTHON_TYPE_NAME = 53,
	PYTHON_COROUTINE_FRAME = 85,
	PYTHON_COROUTINE_STATE,
};

/* Words of _AsyncioDebug. */
enum {
	MODULE_TASK_IS_TASK = 3,
	MODULE_TASK_COROUTINE = 5,
	MODULE_TASK_NODE,
	MODULE_INTERPRETER_TASKS = 8,
	MODULE_THREAD_TASKS = 12,
};

_Static_assert(PYTHON_COROUTINE_STATE < CPYTHON_OFFSETS_WORDS, "all of ours are read");

const struct elf_section *asyncio_layout__python_table(const struct elf_file *elf)
{
	return elf_file__section_named(elf, ".PyRuntime");
}

const struct elf_section *asyncio_layout__module_table(const struct elf_file *elf)
{
	return elf_file__section_named(elf, ".AsyncioDebug");
}

bool asyncio_layout__knows(const uint64_t python[static CPYTHON_OFFSETS_WORDS],
			   char ret_release[static PYTHON_RELEASE_BYTES])
{
	uint64_t version = python[PYTHON_VERSION];

	if (memcmp(python, "xdebugpy", sizeof(*python)) != 0) {
		snprintf(ret_release, PYTHON_RELEASE_BYTES, "a Python older than 3.13");
		return false;
	}
	snprintf(ret_release, PYTHON_RELEASE_BYTES, "%sPython %u.%u",
		 (version & 0xffff) < (FIRST_CANDIDATE & 0xffff) ? "a preview of " : "",
		 (uint8_t)(version >> 24), (uint8_t)(version >> 16));
	return version >= FIRST_CANDIDATE && version >> 16 == FIRST_CANDIDATE >> 16;
}

static uint32_t offset_of(uint64_t word)
{
	return MIN(word, MAX_OFFSET);
}

static bool is_within_object(uint32_t offset, size_t size)
{
	return offset <= ASYNCIO_OBJECT_BYTES - size;
}

const char *asyncio_layout__parse(const uint64_t python[static CPYTHON_OFFSETS_WORDS],
				  const uint64_t module[static ASYNCIO_TABLE_WORDS],
				  struct asyncio_layout *layout)
{
	struct cpython_layout shared = {};
	const char *problem = cpython_offsets__parse(python, MINOR, &shared);
	uint32_t frame = offset_of(python[PYTHON_COROUTINE_FRAME]);

	*layout = (struct asyncio_layout){
		.python = shared,
		.type_name = offset_of(python[PYTHON_TYPE_NAME]),
		.interpreter_tasks = offset_of(module[MODULE_INTERPRETER_TASKS]),
		.thread_tasks = offset_of(module[MODULE_THREAD_TASKS]),
		.task_node = offset_of(module[MODULE_TASK_NODE]),
		.task_coroutine = offset_of(module[MODULE_TASK_COROUTINE]),
		/* The table leaves these two out. Each comes just before a field that it has. */
		.task_waiter = offset_of(module[MODULE_TASK_COROUTINE]) - sizeof(uint64_t),
		.future_state = offset_of(module[MODULE_TASK_IS_TASK]) - sizeof(uint32_t),
		.coroutine_state = offset_of(python[PYTHON_COROUTINE_STATE]),
		.coroutine_code = frame + shared.frame_code,
		.coroutine_instruction = frame + offset_of(python[PYTHON_FRAME_INSTRUCTION]),
		.coroutine_top = frame + offset_of(python[PYTHON_FRAME_TOP]),
	};

	const uint32_t words[] = { layout->task_coroutine, layout->task_waiter,
				   layout->future_state,   layout->coroutine_state,
				   layout->coroutine_code, layout->coroutine_instruction,
				   layout->coroutine_top };
	bool is_sound = is_within_object(layout->task_node, 2 * sizeof(uint64_t));

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		is_sound &= is_within_object(words[i], sizeof(uint64_t));
	return problem ?: is_sound ? NULL : "has a damaged table of offsets";
}
