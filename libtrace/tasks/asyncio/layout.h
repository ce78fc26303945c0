/* Where Python 3.14 keeps asyncio's tasks, from the two tables that it has for debuggers. */
#pragma once

#include "bpf/abi/runtime/cpython_layout.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/runtime/cpython/offsets.h"

#define PYTHON_RELEASE_BYTES 48
#define ASYNCIO_TABLE_WORDS 13
/* The fields below lie within so much of a task, and of a coroutine. */
#define ASYNCIO_OBJECT_BYTES 384

struct asyncio_layout {
	struct cpython_layout python;
	uint32_t type_name;
	uint32_t interpreter_tasks, thread_tasks; /* the heads of lists */
	uint32_t task_node, task_coroutine, task_waiter;
	uint32_t future_state;
	/* In a coroutine, which holds its frame. */
	uint32_t coroutine_state, coroutine_code, coroutine_instruction, coroutine_top;
};

/* Each gives the section that holds its table, or NULL if the file is not that part of Python. */
const struct elf_section *asyncio_layout__python_table(const struct elf_file *elf);
const struct elf_section *asyncio_layout__module_table(const struct elf_file *elf);

/* Whether it is a release that lists its tasks. Names it, as in "Python 3.13". */
bool asyncio_layout__knows(const uint64_t python[static CPYTHON_OFFSETS_WORDS],
			   char ret_release[static PYTHON_RELEASE_BYTES]);
/* For such a release. Returns NULL, or what is wrong with the build. */
const char *asyncio_layout__parse(const uint64_t python[static CPYTHON_OFFSETS_WORDS],
				  const uint64_t module[static ASYNCIO_TABLE_WORDS],
				  struct asyncio_layout *layout);
