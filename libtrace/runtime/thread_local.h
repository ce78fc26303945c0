/* Works out from a file where threads will have its thread-local variables. */
#pragma once

#include "bpf/abi/runtime/thread_local_place.h"
#include "libtrace/elf/elf_file.h"

/* The place of the first. `globals` is the link-time address of the runtime's. */
bool thread_local__find(const struct elf_file *elf, uint64_t globals,
			struct thread_local_place *ret_place);
