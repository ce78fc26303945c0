/*
 * Holds "-- COMMAND" between its loader's system calls, for a probe that can be placed only once a
 * file is loaded and must be there before that file's code runs. It uses ptrace, which sends no
 * signal, and lets go at the first call that is not one of starting up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Before the command's exec, at which it then waits. False if that is not allowed. */
bool loading__hold(uint32_t tgid);
/*
 * On the same thread: lets it load, asks is_done() whenever its mappings may have changed, and lets
 * it go once that says yes, or loading is over.
 */
void loading__run(uint32_t tgid, bool (*is_done)(void *context), void *context);
