/*
 * Calls that a target can make hang, such as reading its memory while its address space is locked.
 * They run in a second thread, which is left behind if it does not come back. Unlike the waits that
 * need a child process, these end when the tool does. Main thread only.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Runs job() on a copy of the data, and copies that back. The job must touch nothing else that the
 * caller may free. Returns 0, or -ETIMEDOUT with the data unchanged. A hang counts against the
 * process of the thread that is read, and only for a while: ask again later.
 */
int guard__call(uint32_t tid, void (*job)(void *data), void *data, size_t size);
