/*
 * The files that processes have mapped: one module for each, however many processes map it.
 * A file is opened as soon as it is heard of, while that is still possible; its symbols are read
 * when the first name is asked for. A module and its strings live until it is forgotten.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libtrace/base/owned.h"
#include "libtrace/profile/frame.h"
#include "libtrace/sym/mapped_file.h"
#include "libtrace/sym/symbol_options.h"

/* Room for what module__resolve() makes of one address. */
#define MODULE_MAX_FRAMES 32

struct elf_file;
struct module;
struct modules;
struct unwind_table;

struct modules *modules__new(const struct symbol_options *options);
void modules__free(struct modules *modules);
DEFINE_OWNED(modules, modules__free)

/* Never NULL. If the file could not be opened, a later call for the same file tries again,
 * unless its file system hung. */
struct module *modules__open(struct modules *modules, const struct mapped_file *file);
/* The vDSO of 64-bit processes, copied from our own. Never NULL. */
struct module *modules__vdso(struct modules *modules);
/*
 * Frees each module that is not needed, but the vDSO, with its descriptors, tables and strings: no
 * frame of it may be left. The next modules__open() of its file makes a new one.
 */
void modules__forget_unneeded(struct modules *modules,
			      bool (*is_needed)(void *context, const struct module *module),
			      void *context);

/* What fstat() said of the opened file; until it is opened, what the mapping said. */
struct file_identity module__identity(const struct module *module);
const struct frame_module *module__describe(const struct module *module);
/* Whether the file was opened and is no ELF file, as when a JIT keeps its code in a memfd. */
bool module__is_raw_code(const struct module *module);
/* Both are NULL while the file is unreadable. */
struct elf_file *module__elf(struct module *module);
struct unwind_table *module__unwind_table(struct module *module);

/*
 * Names the instruction at an offset in the file; for a return address, pass one less. Fills in
 * from 1 to max frames, leaf first, and returns how many. Their address is the link-time one.
 */
size_t module__resolve(struct module *module, uint64_t file_offset, struct frame *out, size_t max);

/*
 * What would give names to a module's unnamed frames, as a phrase for the user; or NULL if the
 * module is not one of these.
 */
const char *modules__advice(struct modules *modules, const struct frame_module *description);
/* NULL, or one line on why --debuginfod cannot do its job. Ask before tracing, and again after. */
const char *modules__problem(const struct modules *modules);
