/* Finds the separate file that holds what was stripped from a mapped one. */
#pragma once

#include "libtrace/sym/debuginfod.h"
#include "libtrace/sym/target_files.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* Fill in the first four members, which are borrowed, and zero the rest. */
struct debug_file {
	struct target_files *files;
	struct debuginfod *debuginfod; /* NULL unless it was asked for */
	const struct mapped_file *mapping;
	const struct elf_file *stripped;

	struct elf_file *found, *supplement; /* held by `files` */
	bool searched;
	char *refused_path; /* a file that was in the right place, but is of another build */
};

/* Looks in the target's root, which must be done while that exists. It takes a few system calls. */
void debug_file__search_target(struct debug_file *debug, bool with_supplement);
/* What that found, or else a file from our own root or from debuginfod; or NULL. */
struct elf_file *debug_file__get(struct debug_file *debug);
/* The file into which dwz moved the DWARF that `dwarf` shares with others, or NULL. */
struct elf_file *debug_file__supplement(struct debug_file *debug, const struct elf_file *dwarf);
void debug_file__done(struct debug_file *debug);

/* Where a debug file with this id belongs, for the caller to free. */
char *debug_file__path(const char *build_id);
