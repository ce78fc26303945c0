/* The errors in the kernel's log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/vec.h"

struct kernel_error {
	uint64_t time_ns; /* since boot */
	char text[160];	  /* untrusted, and cut to fit */
};

struct kernel_errors {
	struct kernel_error *items;
	size_t count, capacity;
};

/* Takes a record of /dev/kmsg. True if the kernel itself wrote it, at level "err" or worse. */
bool kernel_log__parse(const char *record, struct kernel_error *ret_error);

/* A descriptor at the oldest record, or a negative errno. */
int kernel_log__open(void);
/* Adds the errors since the last call, oldest first. */
void kernel_log__read(int fd, struct kernel_errors *errors);
