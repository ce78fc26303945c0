/* Finds what a stripped Ruby has no symbol for. */
#pragma once

#include "libtrace/runtime/runtime.h"

/* vm_exec_core(), if the function at that file offset is rb_vm_exec(). Otherwise it is empty. */
struct offset_range ruby_landmarks__core(const struct elf_file *elf, struct unwind_table *table,
					 uint64_t offset);
/* rb_vm_exec(), which the function at that file offset calls or jumps to. */
struct offset_range ruby_landmarks__loop(const struct elf_file *elf, struct unwind_table *table,
					 uint64_t offset);
/* The link-time address of the pointer to the array of IDs' names, or 0 if there is any doubt. */
uint64_t ruby_landmarks__id_names(const struct elf_file *elf);
