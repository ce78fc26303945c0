/*
 * Opens the ELF files of other processes, in whatever mount namespace, and keeps their descriptors
 * within a budget. Past it the oldest is closed, and found and checked again when it is next read.
 */
#pragma once

#include "libtrace/elf/elf_file.h"
#include "libtrace/sym/mapped_file.h"

struct target_files;

struct target_files *target_files__new(void);
/* Closes every file that is still open. */
void target_files__free(struct target_files *files);

/*
 * The very file that is mapped, or NULL with errno: ENOEXEC if it is no ELF file, EPERM if only
 * more privilege would reach it, ETIMEDOUT if its file system hangs, else ENOENT.
 */
struct elf_file *target_files__open_mapped(struct target_files *files,
					   const struct mapped_file *mapping,
					   struct file_identity *ret_identity);
/* Any ELF file under the root of the process that has the mapping; with NULL, under our own. */
struct elf_file *target_files__open_path(struct target_files *files,
					 const struct mapped_file *mapping, const char *path);
void target_files__close(struct target_files *files, struct elf_file *elf);
/* Lets go of the containers' roots in which no process has been seen since the last call. */
void target_files__forget_roots(struct target_files *files);

/* Whether the process that has the mapping may see other files than we do. */
bool target_files__is_foreign(struct target_files *files, const struct mapped_file *mapping);
