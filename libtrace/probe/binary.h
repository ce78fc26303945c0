/* Finds the program or library that a user probe names. */
#pragma once

#include "libtrace/sym/target_files.h"

struct binary {
	char *path; /* as its process sees it */
	struct mapped_file mapping;
	struct elf_file *elf;
	bool owns_elf;
	bool is_go;
};

/*
 * The name is a path, a program on PATH, or a library such as "c" or "libssl.so.3". With a process,
 * what that has mapped comes first, and an empty name is its program. Reports its failure.
 */
struct binary *binary__open(struct target_files *files, const char *name, uint32_t tgid);
/* Before the files are freed. */
void binary__free(struct binary *binary);
DEFINE_OWNED(binary, binary__free)

/* Whether a file's base name is the one meant: "c" is libc.so.6 or libc-2.31.so. */
bool binary__is_named(const char *path, const char *name);
