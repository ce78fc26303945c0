/* Reading a live process, which needs the right to ptrace it, with no risk of hanging on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libtrace/sys/procmaps.h"

#define REMOTE_WINDOW_BYTES 8192

/* All zeroes but the tid is a fresh reader. Any live thread stands for its process. */
struct remote {
	uint32_t tid;
	int err; /* -ETIMEDOUT or -EPERM: no more is tried */
	uint64_t start;
	size_t size;
	char bytes[REMOTE_WINDOW_BYTES];
};

/* Neighbouring reads are served from one copy, until remote__forget(). */
bool remote__read(struct remote *remote, uint64_t address, void *out, size_t size);
void remote__forget(struct remote *remote);

/* Fills an empty list with the executable mappings. */
bool remote__read_maps(struct remote *remote, struct procmaps *maps);
bool remote__read_all_maps(struct remote *remote, struct procmaps *maps);
