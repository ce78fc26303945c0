/* Samples the goroutines of one process, which runs on meanwhile. */
#pragma once

#include "libtrace/tasks/go/program.h"

struct goroutines;

/* The program must outlive it. `bias` is how far the process has moved its addresses. */
struct goroutines *goroutines__new(struct go_program *program, uint64_t bias, bool shows_runtime);
void goroutines__free(struct goroutines *all);
DEFINE_OWNED(goroutines, goroutines__free)

/*
 * Adds each that waits to the program's tally. Returns 0, an error of gather__read(), -ENOMEM,
 * -EBADMSG if the process has no goroutines where its file says, or -E2BIG once the monotonic clock
 * has passed the deadline.
 */
int goroutines__sample(struct goroutines *all, uint32_t tid, uint64_t deadline_ns);
