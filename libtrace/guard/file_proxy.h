/* The child that makes the calls which a FUSE or network file system may never answer. */
#pragma once

#include "libtrace/guard/child.h"

/*
 * Call it before BPF is loaded, so that it is not traced, and holds no map if it hangs. It runs
 * until file_proxy__stop() or the tool's exit.
 */
void file_proxy__start(void);
void file_proxy__stop(void);
/* 0 if none is running. One that was killed is replaced, but the files that it held are lost. */
uint32_t file_proxy__tgid(void);
/* True once, after a call has found the child gone. */
bool file_proxy__take_death(void);

/* As child__call(). With no proxy, the job runs in this process. */
int file_proxy__call(struct child_call *call);
