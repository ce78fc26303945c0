/*
 * A child process that runs jobs for the tool, each with a deadline. The first call starts it, as
 * does the first after it has ended. Main thread only.
 *
 * A proxy keeps our privileges, and makes calls that may never return. Not even SIGKILL ends some
 * of those waits, so it leaves such a job behind in a thread, and goes on with another.
 *
 * A parser runs a library on what others control. It has no privilege, can open nothing, has a
 * limit on its memory, and is killed when it is late. What it answers must be checked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CHILD_MAX_BYTES (128 << 10)

struct child_call {
	/* Returns a number or a negative errno. It sees memory as it was at the child's start. */
	int (*job)(struct child_call *call);
	int fds[2]; /* lent to the job; -1 for none, and those come last */
	int ret_fd; /* a proxy's job may give one, which becomes the caller's; else -1 */
	const void *in;
	void *out;		  /* the job finds it zeroed */
	size_t in_size, out_size; /* the job may lower out_size */
};

/* Fill in the first two members, and zero the rest. */
struct child {
	bool is_parser;
	bool (*keeps_waiting)(void); /* asked ten times a second during a call, unless NULL */

	pid_t tgid;	     /* 0 while none is running */
	uint32_t generation; /* counts the starts */
	int socket;
	uint64_t serial;
	unsigned int unanswered;
	bool is_silent;		 /* it has answered nothing since a ping timed out */
	uint64_t max_data_bytes; /* a parser's, or 0 if our own size is not known */
	bool is_short_of_memory;
};

/* Does nothing if it is running. Returns 0 or a negative errno. */
int child__start(struct child *child);
/* Does not wait for a proxy that hangs. */
void child__stop(struct child *child);
/* The job's result; -ETIMEDOUT; or -EPIPE if the child has ended. */
int child__call(struct child *child, struct child_call *call);
/* Whether a parser could take so much more memory. */
bool child__has_room(const struct child *child, uint64_t bytes);
