/* Small reads of a live process. Each can hang, so they belong inside guard__call(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct peek {
	uint32_t tgid, tid;
	int err; /* -EPERM or -ESRCH: no more is tried */
};

bool peek__read(struct peek *peek, uint64_t address, void *out, size_t size);
/* A little-endian number of 1 to 8 bytes, or 0 if it cannot be read. */
uint64_t peek__number(struct peek *peek, uint64_t address, size_t size);
/* As much of a C string as fits. It is empty if it cannot be read. */
void peek__string(struct peek *peek, uint64_t address, char *out, size_t size);
