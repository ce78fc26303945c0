/* Finds the program or library that a user probe names. */
#pragma once

#include "libtrace/target/targets.h"
#include "libtrace/sym/target_files.h"
#include "libtrace/sys/procmaps.h"

#define BINARY_MAX_NAME_BYTES (256 << 20)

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
/* The same in silence: NULL with errno. */
struct binary *binary__find(struct target_files *files, const char *name, uint32_t tgid);
/* Before the files are freed. */
void binary__free(struct binary *binary);
DEFINE_OWNED(binary, binary__free)

/* Whether a file's base name is the one meant: "c" is libc.so.6 or libc-2.31.so. */
bool binary__is_named(const char *path, const char *name);
/* The mapping that a name stands for, or NULL. own_path, or NULL, is what it means on this host. */
const struct procmap *binary__find_mapping(const struct procmaps *maps, const char *name,
					   const char *own_path);

/* The main thread comes first. The caller frees the list. */
struct id_list binary__list_threads(uint32_t tgid);
/* The main thread, unless that has exited and so has no mappings. */
uint32_t binary__live_thread(uint32_t tgid);
