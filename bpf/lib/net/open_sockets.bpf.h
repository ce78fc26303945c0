/* For a sweep of the open files that wants only sockets. */
#pragma once

#include "vmlinux/net.h"

#include "bpf/lib/kern/iterator.bpf.h"

/* The address of the struct sock to visit, or 0; and the task that has it. */
static __always_inline u64 iterator_socket(struct bpf_iter__task_file *ctx,
					   struct task_struct **ret_task)
{
	struct file *file = iterator_file(ctx, ret_task);

	if (!*ret_task || !file || (READ_TYPED(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;

	struct socket *socket = BPF_CORE_READ(file, private_data);

	return (u64)BPF_CORE_READ(socket, sk);
}
