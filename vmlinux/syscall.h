/* What the tools that watch system calls read. A "___suffix" type has more of another's fields. */
#pragma once

#include "vmlinux/fs.h"

#define TS_COMPAT 0x2 /* x86 */
#define TIF_32BIT 22  /* arm64 */

struct thread_info___mode {
	unsigned long flags;
	u32 status;
} RELOCATED;

struct task_struct___mode {
	struct thread_info___mode thread_info;
} RELOCATED;

struct fs_struct___directories {
	struct path root, pwd;
} RELOCATED;

struct mm_struct___arguments {
	unsigned long arg_start, arg_end;
} RELOCATED;

struct linux_binprm {
	const char *filename, *interp;
} RELOCATED;
