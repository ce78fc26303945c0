/* A process's mappings, from /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "libtrace/base/vec.h"

struct procmap {
	uint64_t start, end;
	uint64_t offset;	/* of start, within the file */
	uint64_t device, inode; /* makedev() form; the inode is 0 for anonymous memory */
	bool executable, writable;
	char *path; /* as the kernel prints it: may be "", "[vdso]", or end in " (deleted)" */
};

/* All zeroes is an empty list. */
struct procmaps {
	VEC(struct procmap) mappings; /* by address */
};

#define OWNED_PROCMAPS __attribute__((cleanup(procmaps__done))) struct procmaps

enum procmaps_scope {
	PROCMAPS_EXECUTABLE,
	PROCMAPS_ALL,
};

/*
 * Replaces the list with the mappings of a thread's process; 0 is the caller. Returns 0 or a
 * negative errno. A kernel thread has none, and neither has a main thread that has exited.
 */
int procmaps__read(struct procmaps *maps, uint32_t tid, enum procmaps_scope scope);
/* The same from a stream. Lines that make no sense are skipped. */
int procmaps__parse(struct procmaps *maps, FILE *file, enum procmaps_scope scope);
void procmaps__done(struct procmaps *maps);

/* The mapping that holds the address, or NULL. */
const struct procmap *procmaps__find(const struct procmaps *maps, uint64_t address);
/* By a mapping's path. The kernel shows such memory as a file; some JITs keep their code there. */
bool procmaps__is_shared_memory(const char *path);
