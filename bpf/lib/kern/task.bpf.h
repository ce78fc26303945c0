/*
 * Reading a task. A `typed` pointer is one that the verifier knows, such as a BTF tracepoint's
 * argument, and can be read directly. Any other takes a helper call for each field.
 */
#pragma once

#include "vmlinux/task.h"

#include "bpf/abi/target/filter.h"
#include "bpf/lib/base.bpf.h"

#define MAX_PIDNS_DEPTH 32

#define READ_FIELD(typed, pointer, field)                                                          \
	((typed) ? READ_TYPED(pointer, field) : BPF_CORE_READ(pointer, field))

const volatile struct filter_config filter_config;

static __always_inline struct task_struct *current_task_untyped(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

enum bpf_func_id___current {
	BPF_FUNC_get_current_task_btf___current = 1
};

/* From Linux 5.11. */
static __always_inline bool current_is_typed(void)
{
	return !no_kernel_btf &&
	       bpf_core_enum_value_exists(enum bpf_func_id___current,
					  BPF_FUNC_get_current_task_btf___current);
}

static __always_inline struct task_struct *current_task(void)
{
	return current_is_typed() ? bpf_get_current_task_btf() : current_task_untyped();
}

/* pointer->a->b, for current_task() and what has been read from it. */
#define READ_CURRENT(pointer, ...)                                                                 \
	(current_is_typed() ? ___arrow((pointer), __VA_ARGS__)                                     \
			    : BPF_CORE_READ(pointer, __VA_ARGS__))

static __always_inline struct upid *pid_at_level(struct pid *pid, u64 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* The task's id in the PID namespace that it lives in. */
static __always_inline struct upid *task_innermost_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	return pid_at_level(pid, BPF_CORE_READ(pid, level));
}

/* The number that a struct pid has in the tool's PID namespace, or 0 if it has none there. */
__noinline int pid_in_own_namespace(u64 address)
{
	struct pid *pid = (struct pid *)address;
	u32 levels = BPF_CORE_READ(pid, level);

	for (u32 level = 1; level <= MAX_PIDNS_DEPTH && level <= levels; level++) {
		struct upid *upid = pid_at_level(pid, level);

		if (BPF_CORE_READ(upid, ns, ns.inum) == filter_config.pidns)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline u32 task_tid_of(struct task_struct *task, bool typed)
{
	if (filter_config.pidns)
		return pid_in_own_namespace((u64)BPF_CORE_READ(task, thread_pid));
	return READ_FIELD(typed, task, pid);
}

static __always_inline u32 task_tgid_of(struct task_struct *task, bool typed)
{
	if (filter_config.pidns)
		return pid_in_own_namespace((u64)BPF_CORE_READ(task, group_leader, thread_pid));
	return READ_FIELD(typed, task, tgid);
}

/* A typed task's ids, as the user knows them. */
#define task_tid(task) task_tid_of(task, true)
#define task_tgid(task) task_tgid_of(task, true)

static __always_inline bool task_is_tracer(struct task_struct *task, bool typed)
{
	u32 tgid = task_tgid_of(task, typed);

	return tgid == filter_config.own_tgid || tgid == filter_config.file_proxy_tgid;
}

/* Padded with zeroes, so that it can be part of a key. */
static __always_inline void task_comm(struct task_struct *task, char comm[COMM_SIZE])
{
	__builtin_memset(comm, 0, COMM_SIZE);
	bpf_core_read_str(comm, COMM_SIZE, &task->comm);
}

/* Ones in the bytes before the first that is zero. */
static __always_inline u64 mask_of_text(u64 word)
{
	u64 zeroes = (word - 0x0101010101010101) & ~word & 0x8080808080808080;

	return ((zeroes & -zeroes) >> 7) - 1;
}

/* The same with no helper call, if the task is typed. `comm` must be aligned as a word. */
static __always_inline void task_comm_of(struct task_struct *task, bool typed, char comm[COMM_SIZE])
{
	if (!typed || no_kernel_btf) {
		task_comm(task, comm);
		return;
	}

	const u32 *parts = (const u32 *)task->comm;
	u64 first = parts[0] | (u64)parts[1] << 32, last = parts[2] | (u64)(parts[3] & 0xffffff)
									      << 32;
	u64 mask = mask_of_text(first), goes_on = (s64)mask >> 63;

	OPAQUE(goes_on); /* a branch would double the verifier's paths */
	((u64 *)comm)[0] = first & mask;
	((u64 *)comm)[1] = last & mask_of_text(last) & goes_on;
}

/* A typed task's state bits; 0 is runnable. */
static __always_inline u32 task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return READ_TYPED(task, __state);
	return READ_TYPED((struct task_struct___before_5_14 *)task, state);
}

/* How often a typed task has left a CPU. At sched_switch, that includes the present time. */
static __always_inline u64 task_switches(struct task_struct *task)
{
	return READ_TYPED(task, nvcsw) + READ_TYPED(task, nivcsw);
}

/* The field has been both an int and a byte. */
static __always_inline bool task_is_on_cpu(struct task_struct *task)
{
	if (bpf_core_field_size(task->on_cpu) == 1)
		return READ_TYPED((struct task_struct___byte_on_cpu *)task, on_cpu);
	return READ_TYPED(task, on_cpu);
}
