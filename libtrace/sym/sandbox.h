/*
 * For a child process that runs libdw on a file that others control. Each step narrows what a fault
 * in libdw could do; none is needed for right answers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct sandbox {
	uint64_t max_data_bytes; /* or 0, if our own size is not known */
	bool is_short_of_memory;
};

/* Before the fork. The child may add half of what the host and our cgroups can spare. */
struct sandbox sandbox__plan(void);
/* In the child, which is left with no privilege and can open nothing. */
void sandbox__enter(const struct sandbox *sandbox, int max_descriptors);
/* In the child: descriptors below this, and below max_descriptors, can be had, as from a message.
 */
void sandbox__allow_descriptors(int limit);
/* In the parent: whether the child could take so much more. */
bool sandbox__has_room(const struct sandbox *sandbox, pid_t child, uint64_t bytes);
