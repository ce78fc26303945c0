/*
 * Sums weights by stack. The kernel's stack map drops a stack on every collision, so stacks are
 * known here by a 64-bit hash, and each new one is sent to user space.
 */
#pragma once

#include "vmlinux/regs.h"

#include "bpf/lib/kern/vmap_lock.bpf.h"
#include "bpf/lib/sym/perf_map.bpf.h"
#include "bpf/lib/stacks/snapshot.bpf.h"
#include "bpf/lib/stacks/stack_memo.bpf.h"
#include "bpf/lib/target/filter.bpf.h"

#define SENT_SETS 16384
#define SENT_WAYS 4
#define COUNTED_KEYS 8192

/* Which stacks user space has. Forgetting one only means that it is sent again. */
struct sent_set {
	u64 ids[SENT_WAYS];
};

DEFINE_MAP(stacks_sent, BPF_MAP_TYPE_ARRAY, u32, struct sent_set, SENT_SETS, 0);
DEFINE_MAP(stack_counts, BPF_MAP_TYPE_HASH, struct stack_key, u64, COUNTED_KEYS, 0);

/* Returns the id of the walker's stack, or 0 if it is new and the ring has no room. */
__noinline u64 stack_publish(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	u64 id = hash_word(walker->hash, walker->epoch << 32 | walker->stack.flags) |
		 STACK_ID_HASHED;
	struct sent_set *set = array_at(&stacks_sent, id % SENT_SETS);

	if (!set)
		return 0;
	for (int way = 0; way < SENT_WAYS; way++) {
		if (set->ids[way] == id)
			return id;
	}
	/* A JIT's frames must be named before it frees their code. */
	if (!walker_send_stack(walker, id, walker->jit.has_frames))
		return 0;
	for (int way = SENT_WAYS - 1; way > 0; way--)
		set->ids[way] = set->ids[way - 1];
	set->ids[0] = id;
	return id;
}

__noinline u64 stack_publish_kernel(u32 slot)
{
	struct walker *walker = walker_at(slot);
	u64 hash = stack_config.seed;

	if (!walker)
		return 0;
	for (u32 i = 0; i < MAX_KERNEL_FRAMES && i < walker->stack.count; i++)
		hash = hash_word(hash, walker->words[i]);
	walker->hash = hash;
	return stack_publish(slot);
}

/*
 * A thread in a system call stands at the next instruction. For rt_sigreturn, which never returns,
 * that is another function's; and the call overwrites the registers that would tell.
 */
static __always_inline bool is_in_sigreturn(struct task_struct *task, struct user_regs *regs)
{
	u64 code, start = user_regs__pc(regs) - sizeof(code);

#if ARCH_X86_64
	/* mov $15, %rax; syscall */
	return regs->orig_ax == 15 && unwind_read(NULL, start, &code) &&
	       code >> 16 == 0x050f0000000f;
#else
	/* mov x8, #139; svc */
	if (!unwind_read(NULL, start, &code) || code != 0xd4000001d2801168)
		return false;
	/* The handler came by the link register. The call's number, after orig_x0, is set later. */
	return (regs->x[ARCH_REG_RA] & ARCH_CODE_MASK) == start ||
	       (u32)read_kernel_word((u64)find_user_regs(task, regs) + sizeof(*regs) + 8) == 139;
#endif
}

/*
 * Half-way through exec, the old program is gone and the new one has not begun. And a thread that
 * exits wakes its joiner, which unmaps its stack, before it lets go of the address space.
 */
static __always_inline bool may_have_lost_its_stack(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
	       BPF_CORE_READ(task, flags) & PF_EXITING;
}

/* Returns the id of the running task's user stack, NO_USER_STACK, or 0 if there was no room. */
__noinline u64 stack_take_user(u32 slot)
{
	struct task_struct *task = current_task();
	struct walker *walker = walker_at(slot);

	if (!walker || !read_user_regs(task, current_is_typed(), &walker->regs))
		return NO_USER_STACK;
	if (stack_config.vmap_lock && vmap_lock_is_held(stack_config.vmap_lock)) {
		walker->hash = stack_config.seed;
		walker->stack.count = 0;
		walker->stack.flags = STACK_IS_TRUNCATED;
		return stack_publish(slot);
	}
	unwind_state__start(&walker->progress.state, &walker->regs);
	walker->progress.state.after_call |= is_in_sigreturn(task, &walker->regs);
	mappings_revalidate(walker, task);
	window_clear(&walker->window);
	walker->hash = stack_config.seed;
	walker->stack.count = 0;
	walker->chain.met.globals = 0;
	walker->jit.process.address_space = 0;
	walker->jit.needs_perf_map = false;

	int result = user_regs__is_native(&walker->regs) ? walk_user_stack(slot) : WALK_STUCK;

	if (result == WALK_STUCK && may_have_lost_its_stack(task))
		return NO_USER_STACK;
	walker->stack.flags = result == WALK_ROOT && walker->stack.count < MAX_STACK_WORDS
				      ? 0
				      : STACK_IS_TRUNCATED;
	if (result == WALK_MISS || walker->jit.needs_perf_map)
		perf_map_note(slot);
	if (result == WALK_MISS) {
		u64 id = snapshot_send(slot);

		walker->mapping_count = 0; /* some have no module yet */
		if (id)
			return id;
		walker->stack.flags = STACK_IS_TRUNCATED;
	}
	if (walker->chain.met.globals)
		chain_add(slot);
	return stack_publish(slot);
}

static __always_inline void stack_identify(struct task_struct *task, bool typed,
					   struct task_stack_ids *ids)
{
	ids->tgid = task_tgid_of(task, typed);
	ids->tid = task_tid_of(task, typed);
	task_comm_of(task, typed, ids->comm);
}

enum stack_origin {
	STACK_FROM_PROBE,
	STACK_FROM_INTERRUPT, /* the context holds the registers of interrupted code */
	STACK_FROM_CALLER,    /* a kprobe whose own function is of no interest */
	STACK_FROM_ENTRY,     /* a kprobe at the first instruction of a kernel function */
};

/*
 * A function that has not made its frame yet hides its caller from a walk by frame pointers.
 * And an x86 kprobe reports an address one byte into its function. Unless ftrace's no-op lies
 * there, a walk by tables can take a push for done, and start one word too high. Only the caller is
 * then known.
 */
static __noinline long stack_add_caller(void *ctx, struct walker *walker, long size)
{
	u64 *words = walker->words;
	u64 caller = 0, above = 0;

#if defined(__TARGET_ARCH_x86)
	bpf_probe_read_kernel(&caller, sizeof(caller), &((struct pt_regs *)ctx)->sp);
	above = read_kernel_word(caller + sizeof(u64));
	caller = read_kernel_word(caller);
#else
	bpf_probe_read_kernel(&caller, sizeof(caller), &((struct user_pt_regs *)ctx)->regs[30]);
#endif
	if (size <= 0 || !caller)
		return size;
	if (size == sizeof(u64) || (words[1] == above && above != caller)) {
		walker->stack.flags |= STACK_IS_TRUNCATED;
		words[1] = caller;
		return 2 * sizeof(u64);
	}
	if (size < 3 * (long)sizeof(u64) || words[1] == caller || words[2] == caller)
		return size;
	size = bpf_get_stack(ctx, words + 1, (MAX_KERNEL_FRAMES - 1) * sizeof(u64), 0);
	words[1] = caller;
	return size > 0 ? size + (long)sizeof(u64) : size;
}

/* On arm64 the caller is only in the link register, so it takes the probed function's place. */
static __always_inline long stack_from_caller(void *ctx, u64 *words)
{
#if !defined(__TARGET_ARCH_x86)
	long size = bpf_get_stack(ctx, words, MAX_KERNEL_FRAMES * sizeof(u64), 0);

	bpf_probe_read_kernel(words, sizeof(u64), &((struct user_pt_regs *)ctx)->regs[30]);
	if (words[0] != words[1])
		return size;
#endif
	return bpf_get_stack(ctx, words, MAX_KERNEL_FRAMES * sizeof(u64), 1 /* frames to skip */);
}

/* Leaves the id 0 for a task that was interrupted in user mode. False if there was no room. */
static __always_inline bool stack_take_kernel(void *ctx, struct walker *walker, u32 slot,
					      enum stack_origin origin, __u64 *id)
{
	bool leaf_is_exact = origin == STACK_FROM_INTERRUPT || origin == STACK_FROM_ENTRY;

	walker->context = (u64)ctx;
	*id = leaf_is_exact ? 0 : memo_recall(slot);
	if (*id)
		return true;

	long size = origin == STACK_FROM_CALLER
			    ? stack_from_caller(ctx, walker->words)
			    : bpf_get_stack(ctx, walker->words, MAX_KERNEL_FRAMES * sizeof(u64), 0);

	walker->stack.flags = STACK_IS_KERNEL | (leaf_is_exact ? STACK_LEAF_IS_EXACT : 0);
	if (origin == STACK_FROM_ENTRY)
		size = stack_add_caller(ctx, walker, size);
	if (size <= 0)
		return size == 0;
	walker->stack.count = (u64)size / sizeof(u64);
	*id = stack_publish_kernel(slot);
	if (!leaf_is_exact)
		memo_remember(slot, *id);
	return *id != 0;
}

/* Fills in the running task and the halves asked for. False if they could not be stored. */
static __always_inline bool stack_take_halves(void *ctx, struct task_stack_ids *ids,
					      enum stack_origin origin, bool kernel, bool user)
{
	int slot = walker_acquire();
	struct walker *walker = walker_at(slot);
	bool stored = true;

	stack_identify(current_task(), current_is_typed(), ids);
	ids->kernel = 0;
	ids->user = 0;
	if (!walker)
		return false;
	walker->epoch = stack_control.epoch;
	walker->stack.tgid = ids->tgid;
	walker->stack.tid = ids->tid;
	walker->stack.listing = LISTING_NONE;
	walker->jit.has_frames = false;
	if (kernel)
		stored = stack_take_kernel(ctx, walker, slot, origin, &ids->kernel);
	if (user && stored) {
		u64 id = stack_take_user(slot);

		ids->user = id == NO_USER_STACK ? 0 : id;
		stored = id != 0;
	}
	walker_release(walker);
	return stored;
}

static __always_inline bool stack_take(void *ctx, struct task_stack_ids *ids,
				       enum stack_origin origin)
{
	return stack_take_halves(ctx, ids, origin, stack_config.kernel, stack_config.user);
}

static __always_inline void stack_lose(u64 weight)
{
	loss_add(LOSS_EVENTS, 1);
	loss_add(LOSS_WEIGHT, weight);
}

/* Adds the message's weight to its key. A full map loses nothing: the ring takes the overflow. */
static __always_inline void stack_count(struct weight_message *message)
{
	if (!stack_control.bypass) {
		u64 *total = bpf_map_lookup_elem(&stack_counts, &message->key);

		if (total) {
			__sync_fetch_and_add(total, message->weight);
			return;
		}

		/* Finding out again would search every CPU's list of free entries. */
		long err = stack_control.is_full
				   ? -E2BIG
				   : bpf_map_update_elem(&stack_counts, &message->key,
							 &message->weight, BPF_NOEXIST);

		if (!err)
			return;
		if ((int)err == -E2BIG)
			STORE_IF_NEW(stack_control.is_full, true);
	}
	message->head.type = MESSAGE_WEIGHT;
	if (!ring_send(message, sizeof(*message), false))
		stack_lose(message->weight);
}

/* Counts the running task's stacks. */
static __always_inline void stack_record(void *ctx, enum stack_origin origin, u64 weight, u64 tag)
{
	struct weight_message message = { .key.tag = tag, .weight = weight };

	message.key.service = service_key_current();
	if (stack_take(ctx, &message.key.task, origin))
		stack_count(&message);
	else
		stack_lose(weight);
}
