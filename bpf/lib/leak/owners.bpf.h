/* The processes that hold blocks, and what each of their threads is in the middle of. */
#pragma once

#include "bpf/lib/leak/blocks.bpf.h"

#define MAX_OWNERS 16384

/* The outermost call of the allocator. */
struct allocator_call {
	u64 frame; /* the stack pointer on entry; 0 if there is no such call */
	u64 return_address, start_ns;
	u64 pointer; /* the first argument */
	u32 site, function;
	struct block block, old_block;
};

/* A stretch of a thread's calls, with its clocks at the start. */
struct call_window {
	u64 start_ns, ran_ns, queued_ns;
	u64 charged_ns;
};

struct thread_state {
	struct allocator_call call;
	struct call_window window;
	u64 fault_address, fault_number;
};

#include "bpf/lib/kern/thread_state.bpf.h"

DEFINE_MAP(block_owners, BPF_MAP_TYPE_HASH, u64, struct block_owner, MAX_OWNERS, 0);

static __always_inline u64 current_address_space(void)
{
	return task_address_space(current_task_untyped());
}

/* Lists the running process. False, and counted, if there is no room. */
static __noinline bool owner_enrol(u64 address_space)
{
	if (bpf_map_lookup_elem(&block_owners, &address_space))
		return true;

	struct task_struct *task = current_task_untyped();
	struct block_owner owner = { service_key_current(), .tgid = task_tgid_of(task, false) };

	task_comm(BPF_CORE_READ(task, group_leader), owner.comm);
	if (!bpf_map_update_elem(&block_owners, &address_space, &owner, BPF_ANY))
		return true;
	__sync_fetch_and_add(&block_state.untracked, 1);
	return false;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(owner_on_exit, struct task_struct *task)
{
	u64 address_space = task_address_space(task);
	struct block_owner *owner = bpf_map_lookup_elem(&block_owners, &address_space);

	if (owner && !READ_TYPED(task, signal, live.counter)) {
		owner->ended_ns = bpf_ktime_get_ns();
		__sync_fetch_and_add(&block_state.ended_owners, 1);
	}
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(owner_on_exec, struct task_struct *task)
{
	u64 former_space = task_address_space(task) - 1;

	if (!bpf_map_delete_elem(&block_owners, &former_space))
		__sync_fetch_and_add(&block_state.ended_owners, 1);
	return 0;
}
