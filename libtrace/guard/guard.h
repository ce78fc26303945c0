/*
 * Calls that a target can make hang, such as reading its memory while its address space is locked.
 * They run in a second thread, which is left behind if it does not come back. Main thread only.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Runs job() on a copy of the data, and copies that back. The job must touch nothing else that the
 * caller may free. Returns 0, or -ETIMEDOUT with the data unchanged. Hangs count against
 * the process of the thread that is read, so that others can still be read.
 */
int guard__call(uint32_t tid, void (*job)(void *data), void *data, size_t size);
