/*
 * Runs a library's parser that hostile input can make loop, recurse without end or fault. It gets a
 * stack of its own, whatever `ulimit -s` says. It must keep its state there, so that it can be
 * abandoned at any instruction. Main thread only.
 */
#pragma once

#include <stdint.h>

#define CONFINED_STACK_BYTES (8 << 20)

/* Returns 0 once the job has ended, -ETIME if it used up cpu_ns, or another negative errno. */
int confined__call(void (*job)(void *data), void *data, uint64_t cpu_ns);
/* Ends the job that calls it, as if that had returned. */
void confined__leave(void);
