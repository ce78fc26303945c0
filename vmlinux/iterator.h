/* What the kernel's iterators pass to a program, and the table of ids that they go through. */
#pragma once

#include "vmlinux/fs.h"

#define PID_MAX_LIMIT (4 << 20)

struct bpf_iter_meta {
	struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} RELOCATED;

struct bpf_iter__task_file {
	struct task_struct *task;
	u32 fd;
	struct file *file;
} RELOCATED;

struct xa_node {
	unsigned char shift;
	void *slots[64];
} RELOCATED;
