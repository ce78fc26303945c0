/* Shared by modules.c, which opens files, and module.c, which names what is in them. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/sym/dwarf_worker.h"
#include "libtrace/sym/function_names.h"
#include "libtrace/sym/module.h"

struct modules {
	struct symbol_options options;
	struct target_files *files;
	struct debuginfod *debuginfod;
	struct dwarf_worker *dwarf_worker;
	struct table by_identity; /* both the mapping's and the opened file's */
	VEC(struct module *) all;
	struct module *vdso;
};

struct module {
	struct modules *modules;
	struct frame_module description;
	struct mapped_file mapping;
	struct file_identity identity;
	int open_error; /* a positive errno of target_files__open_mapped() */
	bool changed;
	struct pool strings;

	struct elf_file *elf;
	struct debug_file debug;
	/* Made when first needed. */
	struct unwind_table *unwind_table;
	struct function_names *names;
	struct dwarf_source dwarf;
};
