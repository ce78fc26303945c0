/*
 * Allocation that cannot fail: out of memory ends the tool with one line and status 1.
 * Bound any size that comes from a file or a target before asking for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "libtrace/base/macros.h"

#define MEM_NEW(type) ((type *)mem__alloc(1, sizeof(type)))

/* From now on it is asked, by any thread, before the first three below take more bytes. */
void mem__guard(bool (*may_allocate)(size_t bytes));

/* Before a library allocates so much. Ends the tool as mem__alloc() would. */
void mem__expect(size_t bytes);

/* Zeroed. */
void *mem__alloc(size_t count, size_t size) __attribute__((returns_nonnull));
/* The added part is not zeroed. */
void *mem__resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *mem__copy(const void *memory, size_t size) __attribute__((returns_nonnull));
char *mem__strdup(const char *text) __attribute__((returns_nonnull));
char *mem__printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
