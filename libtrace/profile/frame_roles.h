/* What well-known functions say about a wait. Names are all that a saved file has. */
#pragma once

#include <stdbool.h>

enum frame_role {
	ROLE_PRIMITIVE = 1 << 0,   /* sleeps for its caller, whatever that wants */
	ROLE_AWAITS_WORK = 1 << 1, /* any wait beneath it is for work */
	ROLE_WORK_LOOP = 1 << 2,   /* does work too, so only a wait of its own is for more */
	ROLE_HELD_UP = 1 << 3,	   /* no wait beneath it is for work */
	ROLE_IN_KERNEL = 1 << 4,   /* the stack has its kernel half */
	ROLE_ASLEEP = 1 << 5,
	ROLE_ACCEPTS = 1 << 6, /* programs name their own functions so too, so only as a leaf */
	ROLE_STUB = 1 << 7,    /* part of libc's way into a system call */
	ROLES_END = 1 << 8,
};

unsigned int frame_roles__of(const char *name);
/* Whether it is the scheduler's, or lies on the way into every system call. */
bool frame_roles__is_constant(const char *name);
/* Whether it is constant, or only waits for its caller, as libc's read() does. */
bool frame_roles__is_way_to_sleep(const char *name);
/* Whether a system call, a fault or an interrupt starts with it. */
bool frame_roles__enters_kernel(const char *name);
/* A name as the others want it, without the " (file:line)" of --lines. The caller frees it. */
char *frame_roles__without_line(const char *name);
