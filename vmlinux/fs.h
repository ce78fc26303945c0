/* Open files. */
#pragma once

#include "vmlinux/task.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000

struct inode {
	unsigned short i_mode;
} RELOCATED;

struct file {
	struct inode *f_inode;
	void *private_data;
} RELOCATED;

struct bpf_iter__task_file {
	struct task_struct *task;
	struct file *file;
} RELOCATED;
