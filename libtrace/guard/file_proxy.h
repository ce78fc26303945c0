/*
 * A child process that makes the calls which a FUSE or network file system may never answer. Not
 * even SIGKILL ends some of those waits, so a thread of our own that hung would keep the tool from
 * exiting. The child leaves such a thread behind, and goes on with another. Main thread only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FILE_CALL_MAX_BYTES (64 << 10)

struct file_call {
	/* Returns a number or a negative errno. It sees memory as it was at the proxy's start. */
	int (*job)(struct file_call *call);
	int fd;	    /* lent to the job, or -1 */
	int ret_fd; /* the job's own on success, and then the caller's; or -1 */
	const void *in;
	void *out;
	size_t in_size, out_size;
};

/* Call it before BPF is loaded, so that a child that hangs holds no map. */
void file_proxy__start(void);
/* Does not wait for a child that hangs. */
void file_proxy__stop(void);
/* 0 if none is running. */
uint32_t file_proxy__tgid(void);
/* True once, after a call has found the child gone. */
bool file_proxy__take_death(void);

/* The job's result, or -ETIMEDOUT. With no proxy, the job runs in this process. */
int file_proxy__call(struct file_call *call);
