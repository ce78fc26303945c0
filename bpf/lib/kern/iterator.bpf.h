/*
 * For programs in SEC("iter/task") and SEC("iter/task_file"). The kernel's iterators need its own
 * BTF. Under --btf the same program is loaded as a raw tracepoint's and run by hand, and each run
 * finds the next task as the kernel would: in the table of ids of the tool's PID namespace. A run
 * is under RCU and only numbers are kept between runs, so no freed task is ever visited.
 */
#pragma once

#include "vmlinux/iterator.h"

#include "bpf/abi/kern/iterator.h"
#include "bpf/lib/kern/task.bpf.h"

/* Enough for PID_MAX_LIMIT with the smallest nodes. */
#define MAX_ID_TREE_DEPTH 6
/* The most that a node of the tree has. */
#define SLOTS_PER_SEARCH 64
/* In the low bits of an entry. */
#define ID_TREE_NODE_TAG 2

struct iterator_step iterator_step;

/* The index of the first pointer that is set, from `index` on; or of where the search ended. */
__noinline u32 iterator_skip_empty(u64 array, u32 index, u32 count)
{
	for (int i = 0; i < SLOTS_PER_SEARCH; i++, index++) {
		if (index >= count || read_kernel_word(array + index * sizeof(u64)))
			break;
	}
	return index;
}

/* Moves the step's tid over unused ids. Returns its struct pid, or 0 if it has not reached one. */
__noinline u64 iterator_seek_pid(void)
{
	struct upid *own = task_innermost_id(current_task_untyped());
	u64 entry = (u64)BPF_CORE_READ(own, ns, idr.idr_rt.xa_head);

	for (int depth = 0; depth < MAX_ID_TREE_DEPTH && (entry & 3) == ID_TREE_NODE_TAG; depth++) {
		struct xa_node *node = (void *)(entry - ID_TREE_NODE_TAG);
		u64 slots = (u64)&node->slots;
		u32 count = bpf_core_field_size(node->slots) / sizeof(u64);
		u32 shift = BPF_CORE_READ(node, shift) % 32, prefix = iterator_step.tid >> shift;

		if (!depth && prefix >= count) {
			iterator_step.tid = PID_MAX_LIMIT;
			return 0;
		}

		u32 first = prefix % count, found = iterator_skip_empty(slots, first, count);

		if (found != first) {
			iterator_step.tid = (prefix + found - first) << shift;
			iterator_step.fd = 0;
		}
		if (found >= count)
			return 0;
		entry = read_kernel_word(slots + found * sizeof(u64));
	}
	/* Any other tag marks a node that is being replaced. */
	return entry & 3 ? 0 : entry;
}

static __always_inline void iterator_leave_task(void)
{
	iterator_step.tid++;
	iterator_step.fd = 0;
}

/* The task that the step stands at, or NULL after moving on. */
static __always_inline struct task_struct *iterator_seek_task(void)
{
	u32 tid_before = iterator_step.tid;
	struct pid *pid = (void *)iterator_seek_pid();
	/* An id may live on as a process group's or a session's alone. */
	void *link = pid ? BPF_CORE_READ(pid, tasks[0].first) : NULL;
	struct task_struct *task = NULL;

	iterator_step.finished = iterator_step.tid >= PID_MAX_LIMIT;
	if (link)
		return link - bpf_core_field_offset(task->pid_links);
	if (iterator_step.tid == tid_before)
		iterator_leave_task();
	return NULL;
}

/* The task to visit, or NULL. */
static __always_inline struct task_struct *iterator_task(struct bpf_iter__task *ctx)
{
	if (!no_kernel_btf)
		return ctx->task;

	struct task_struct *task = iterator_seek_task();

	if (task)
		iterator_leave_task();
	return task;
}

/* The open file to visit, or NULL; and the task that has it. */
static __always_inline struct file *iterator_file(struct bpf_iter__task_file *ctx,
						  struct task_struct **ret_task)
{
	if (!no_kernel_btf) {
		*ret_task = ctx->task;
		return ctx->file;
	}

	struct task_struct *task = *ret_task = iterator_seek_task();

	if (!task)
		return NULL;

	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct files_struct *files = BPF_CORE_READ(task, files);
	struct fdtable *table = BPF_CORE_READ(files, fdt);
	u64 array = (u64)BPF_CORE_READ(table, fd);
	u32 count = BPF_CORE_READ(table, max_fds);
	u32 fd = iterator_skip_empty(array, iterator_step.fd, count);

	if (fd >= count || (task != leader && files == BPF_CORE_READ(leader, files))) {
		iterator_leave_task();
		return NULL;
	}
	iterator_step.fd = fd + 1;
	return (struct file *)read_kernel_word(array + fd * sizeof(u64));
}

/* One visit may write ITERATOR_MAX_OUTPUT bytes in all. */
static __always_inline void iterator_write(struct bpf_iter__task *ctx, void *data, u64 size)
{
	if (!no_kernel_btf) {
		bpf_seq_write(ctx->meta->seq, data, size);
		return;
	}

	u64 used = iterator_step.size;

	OPAQUE(used);
	if (used <= ITERATOR_MAX_OUTPUT && size <= ITERATOR_MAX_OUTPUT &&
	    !bpf_probe_read_kernel(iterator_step.output + used, size, data))
		iterator_step.size = used + size;
}
