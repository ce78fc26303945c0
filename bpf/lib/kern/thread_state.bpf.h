/*
 * A `struct thread_state`, which the includer defines first, for each thread. It lives in task
 * storage or, on kernels without that, in a hash map. The session picks one.
 *
 * Either takes a helper call. An includer that looks at every switch defines THREADS_HAVE_SLOTS:
 * a thread that switches then moves its state to an array, if its slot there is free.
 */
#pragma once

#include "bpf/lib/kern/loss.bpf.h"
#include "bpf/lib/kern/task.bpf.h"

#define MAX_HASHED_THREADS 32768

const volatile bool has_task_storage;

DEFINE_MAP(thread_storage, BPF_MAP_TYPE_TASK_STORAGE, int, struct thread_state, 0,
	   BPF_F_NO_PREALLOC);
/* By the task's address, which unlike its tid is not reused before the entry is gone. */
DEFINE_MAP(thread_hash, BPF_MAP_TYPE_HASH, u64, struct thread_state, MAX_HASHED_THREADS, 0);

static const struct thread_state fresh_thread_state;

/* The running task, fit for the calls below. It is not typed on every kernel. */
static __always_inline struct task_struct *thread_current(void)
{
	return has_task_storage ? bpf_get_current_task_btf() : current_task_untyped();
}

static __always_inline struct thread_state *thread_state_in_map(struct task_struct *task)
{
	u64 key = (u64)task;

	if (has_task_storage)
		return bpf_task_storage_get(&thread_storage, task, NULL, 0);
	return bpf_map_lookup_elem(&thread_hash, &key);
}

#ifdef THREADS_HAVE_SLOTS
#define THREAD_SLOT_BITS 11

struct thread_slot {
	u64 task; /* its address, or 0 */
	u64 claims;
	struct thread_state state;
} __attribute__((aligned(64)));

/* Mappable, since only such an array starts on a cache line. */
DEFINE_MAP(thread_slots, BPF_MAP_TYPE_ARRAY, u32, struct thread_slot, 1 << THREAD_SLOT_BITS,
	   BPF_F_MMAPABLE);

static __always_inline struct thread_slot *thread_slot_for(struct task_struct *task)
{
	return array_at(&thread_slots, hash_of_pointer(task, THREAD_SLOT_BITS));
}

static __always_inline struct thread_state *thread_state_in_slot(struct task_struct *task)
{
	struct thread_slot *slot = thread_slot_for(task);

	return slot && slot->task == (u64)task ? &slot->state : NULL;
}

/*
 * For the task that leaves the CPU, as the first thing in a sched_switch hook. Adding and then
 * looking needs no atomic that old kernels lack.
 */
static __always_inline void thread_slot_claim(struct task_struct *task)
{
	struct thread_slot *slot = thread_slot_for(task);
	const struct thread_state *state = slot && !slot->claims ? thread_state_in_map(task) : NULL;

	if (!state)
		return;
	__sync_fetch_and_add(&slot->claims, 1);
	if (*(volatile u64 *)&slot->claims != 1) {
		__sync_fetch_and_add(&slot->claims, -1);
		return;
	}
	slot->state = *state;
	asm volatile("" ::: "memory");
	slot->task = (u64)task;
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(thread_slot_on_free, struct task_struct *task)
{
	struct thread_slot *slot = thread_slot_for(task);

	if (slot && slot->task == (u64)task) {
		slot->task = 0;
		__sync_fetch_and_add(&slot->claims, -1);
	}
	return 0;
}
#else
#define thread_state_in_slot(task) ((struct thread_state *)NULL)
#define thread_slot_claim(task) ((void)0)
#endif

static __always_inline struct thread_state *thread_state_find(struct task_struct *task)
{
	return thread_state_in_slot(task) ?: thread_state_in_map(task);
}

/* A new state starts as `first`, or as zeroes if that is NULL. Returns NULL if there is no room. */
static __always_inline struct thread_state *thread_state_create(struct task_struct *task,
								struct thread_state *first)
{
	struct thread_state *state = thread_state_in_slot(task);
	u64 key = (u64)task;

	if (state)
		return state;
	if (has_task_storage) {
		state = bpf_task_storage_get(&thread_storage, task, first,
					     BPF_LOCAL_STORAGE_GET_F_CREATE);
	} else if (!(state = bpf_map_lookup_elem(&thread_hash, &key))) {
		bpf_map_update_elem(&thread_hash, &key, first ?: &fresh_thread_state, BPF_NOEXIST);
	}
	/* Of two CPUs that create it at once, one fails. */
	return state ?: thread_state_in_map(task);
}

/* Starts as zeroes. NULL, counted as loss, when there is no room. */
static __always_inline struct thread_state *thread_state_get(struct task_struct *task)
{
	struct thread_state *state = thread_state_create(task, NULL);

	if (!state)
		loss_add(LOSS_THREAD_STATE, 1);
	return state;
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(thread_on_free, struct task_struct *task)
{
	u64 key = (u64)task;

	bpf_map_delete_elem(&thread_hash, &key);
	return 0;
}
