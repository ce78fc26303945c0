/*
 * The working memory of a stack walk, and the ring that its results leave by. A walk is made of
 * global functions, which the verifier checks once however often they are called. Old kernels pass
 * those only scalars, so each takes the walker's slot and looks it up again. Calls may nest 8
 * deep, and their frames share 512 bytes.
 */
#pragma once

#include "bpf/lib/kern/path.bpf.h"
#include "bpf/lib/kern/loss.bpf.h"
#include "bpf/lib/runtime/runtime_walk.bpf.h"
#include "bpf/lib/unwind/vma.bpf.h"

/* A walk can be interrupted or preempted by another on the same CPU. */
#define WALKERS_PER_CPU 3
#define CACHED_MAPPINGS 8
#define RULE_SETS 128
/* Interrupted addresses seldom repeat, so they are kept from pushing return addresses out. */
#define LEAF_RULE_SETS 8
#define WINDOW_WORDS 32
/* Never a stack's id: serial numbers start above it. */
#define NO_USER_STACK 1

struct cached_rule {
	u64 word;
	u32 rule, code_generation;
};

/* The piece of the user stack that was last read. It serves a few frames for one helper call. */
struct stack_window {
	u64 start;
	u64 words[WINDOW_WORDS];
};

struct walker {
	u32 users;
	u32 slot;
	u64 snapshots;
	u64 epoch;   /* as the walk began */
	u64 context; /* the program's, which lies on the kernel stack */
	u64 kernel_stack_top;

	struct mm_struct *mm;
	u64 mm_version, process_start_ns;
	u64 code_generation; /* as the walk began */
	struct user_regs regs;
	u64 hash;
	u32 mapping_count; /* found so far; the last few are kept */
	u32 searches;
	u64 last_mapping; /* the index of the last frame's */
	struct code_mapping mappings[CACHED_MAPPINGS];
	struct mapped_runtime runtimes[CACHED_MAPPINGS];
	u64 read_failed;   /* during this step */
	struct file *file; /* of the last mapping found */
	struct path_walk path;
	struct object_copy copy;

	struct stack_window window;
	struct cached_rule rules[RULE_SETS][2];

	struct chain_walk chain;
	struct jit_walk jit;
	struct naming_walk naming;
	struct state_message progress;
	struct mapping_message mapping;
	struct memory_message memory;
	struct stack_message_head stack;
	u64 words[MAX_STACK_WORDS];
};

const volatile struct stack_config stack_config;
volatile struct stack_control stack_control;
/*
 * Where most possible CPUs are absent, the maps of walkers and memos are plain arrays, with a set
 * for each of this many CPUs. Any other shares a set. Otherwise it is 0.
 */
const volatile __u32 stack_walker_sets;

DEFINE_MAP(stack_walkers, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct walker, WALKERS_PER_CPU, 0);
DEFINE_RING(stack_ring, 4 << 20);

static __always_inline struct walker *walker_at(u32 slot)
{
	return array_at(&stack_walkers, slot);
}

static __always_inline void walker_release(struct walker *walker)
{
	__sync_fetch_and_add(&walker->users, -1);
}

/* Returns a slot, or -1. Adding and then looking needs no atomic that old kernels lack. */
__noinline int walker_acquire(void)
{
	u32 set = stack_walker_sets ? bpf_get_smp_processor_id() % stack_walker_sets : 0;

	for (int i = 0; i < WALKERS_PER_CPU; i++) {
		int slot = (int)set * WALKERS_PER_CPU + i;
		struct walker *walker = walker_at(slot);

		if (!walker)
			break;
		__sync_fetch_and_add(&walker->users, 1);
		if (*(volatile u32 *)&walker->users == 1)
			return walker->slot = slot;
		walker_release(walker);
	}
	return -1;
}

/* Tells a walk from all others that are under way. */
static __always_inline u32 walker_number(struct walker *walker)
{
	return bpf_get_smp_processor_id() * WALKERS_PER_CPU + walker->slot % WALKERS_PER_CPU;
}

/* How full the ring is, in eighths. */
static __always_inline u64 ring_fill(void)
{
	return bpf_ringbuf_query(&stack_ring, BPF_RB_AVAIL_DATA) * 8 /
	       bpf_ringbuf_query(&stack_ring, BPF_RB_RING_SIZE);
}

/* Waking the reader costs more than a walk, so only an urgent message or a backlog does. */
static __always_inline bool ring_send(void *message, u64 size, bool urgent)
{
	return !bpf_ringbuf_output(&stack_ring, message, size,
				   urgent || ring_fill() ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline u64 task_address_space(struct task_struct *task)
{
	return BPF_CORE_READ(task, group_leader, start_time) + BPF_CORE_READ(task, self_exec_id);
}

static __always_inline void walker_push(struct walker *walker, u64 word)
{
	u64 count = walker->stack.count;

	OPAQUE(count);
	if (count >= MAX_STACK_WORDS)
		return;
	walker->words[count] = word;
	walker->stack.count = count + 1;
	walker->hash = hash_word(walker->hash, word);
}

static __always_inline bool walker_send_stack(struct walker *walker, u64 id, bool urgent)
{
	u64 size = sizeof(walker->stack) + walker->stack.count * sizeof(u64);

	OPAQUE(size);
	if (size > sizeof(walker->stack) + sizeof(walker->words))
		return false;
	walker->stack.address_space = task_address_space(current_task_untyped());
	walker->stack.head = (struct message_head){ MESSAGE_STACK, walker_number(walker), id };
	return ring_send(&walker->stack, size, urgent);
}
