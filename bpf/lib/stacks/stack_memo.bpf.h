/*
 * The x86 kernel's unwinder searches a table for every frame, and is most of a walk's cost. So note
 * where a walked stack keeps its return addresses: while the same ones lie there, it is the same
 * stack. Places count from the program's context, since each system call starts at a random depth.
 */
#pragma once

#include "bpf/lib/unwind/user_regs.bpf.h"
#include "bpf/lib/stacks/walker.bpf.h"

#if ARCH_X86_64

#define MEMO_ENTRIES 64
#define MEMO_MAX_FRAMES 32
#define MEMO_MAX_WORDS 256
/* The program and its dispatcher return to addresses that lie below the context. */
#define MEMO_MAX_OWN_FRAMES 3
/* Noting a stack costs more than walking it, so only one miss in this many does. */
#define MEMO_LEARNING_ODDS 16

struct stack_memo {
	u64 id;	   /* 0 if unused */
	u64 entry; /* the outermost return address, which lies beyond the random gap */
	u64 epoch;
	u32 count, size;
	u32 addresses[MEMO_MAX_FRAMES]; /* kernel code lies in the last 2 GiB */
	u8 places[MEMO_MAX_FRAMES];
};

/* Only a CPU's first walker uses them, so no other walk can interrupt a change. */
DEFINE_MAP(stack_memos, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct stack_memo, MEMO_ENTRIES, 0);

/*
 * Chosen by where the thread entered the kernel. NULL on an interrupt's stack. Sets the walker's
 * kernel_stack_top.
 */
static __always_inline struct stack_memo *memo_of(struct walker *walker)
{
	/* The verifier allows no arithmetic on a typed pointer, and forgets the type of a copy. */
	volatile u64 *top = &walker->kernel_stack_top;
	u64 key;

	if (kernel_has_task_pt_regs()) {
		struct pt_regs *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());

		*top = (u64)regs;
		key = regs->sp ^ regs->ip << 16;
	} else {
		struct pt_regs *regs =
			user_regs_place(current_task_untyped(), SMALLEST_KERNEL_STACK_BYTES);

		*top = (u64)regs;
		key = read_kernel_word((u64)&regs->sp) ^ read_kernel_word((u64)&regs->ip) << 16;
	}
	if (walker->slot % WALKERS_PER_CPU || *top - walker->context > SMALLEST_KERNEL_STACK_BYTES)
		return NULL;
	return array_at(&stack_memos, walker->slot / WALKERS_PER_CPU * MEMO_ENTRIES +
					      hash_word(0, key) % MEMO_ENTRIES);
}

static __always_inline u64 memo_read_entry(struct walker *walker)
{
	return read_kernel_word(walker->kernel_stack_top - sizeof(u64));
}

/* The copy goes behind the frames, so that both can be compared. */
static __always_inline u64 *memo_copy_stack(struct walker *walker, u64 size)
{
	u64 *copy = walker->words + MAX_STACK_WORDS - MEMO_MAX_WORDS;

	OPAQUE(size);
	if (size > MEMO_MAX_WORDS * sizeof(u64) ||
	    bpf_probe_read_kernel(copy, size, (void *)walker->context))
		return NULL;
	return copy;
}

/* The id of the kernel stack that the program runs on, or 0 if it has to be walked. */
__noinline u64 memo_recall(u32 slot)
{
	struct walker *walker = walker_at(slot);
	struct stack_memo *memo = walker ? memo_of(walker) : NULL;
	u64 *copy = memo && memo->id && memo->epoch == walker->epoch
			    ? memo_copy_stack(walker, memo->size)
			    : NULL;

	if (!copy || memo_read_entry(walker) != memo->entry)
		return 0;
	for (u32 i = 0; i < MEMO_MAX_FRAMES && i < memo->count; i++) {
		if (copy[memo->places[i]] != (u64)(s32)memo->addresses[i])
			return 0;
	}
	return memo->id;
}

/* Where a frame's address lies in the copy: -1 for nowhere, -2 for more than one place. */
__noinline int memo_find_place(u32 slot, u32 frame, u32 word_count)
{
	struct walker *walker = walker_at(slot);
	u64 matches = 0, place = 0;

	if (!walker)
		return -1;

	u64 address = walker->words[frame % (MAX_KERNEL_FRAMES + 1)];

	/* With no branch on the comparison, the verifier has one path to follow. */
	for (u64 i = 0; i < MEMO_MAX_WORDS && i < word_count; i++) {
		s64 difference =
			(s64)(walker->words[MAX_STACK_WORDS - MEMO_MAX_WORDS + i] ^ address);

		difference |= -difference;
		OPAQUE(difference);

		s64 same_mask = ~difference >> 63;

		OPAQUE(same_mask); /* or later clangs make a branch of its use */
		matches -= same_mask;
		place |= i & same_mask;
	}
	return matches == 1 ? (int)place : matches ? -2 : -1;
}

/* A stack on which an address lies twice is not noted, since either might be a stale copy. */
__noinline int memo_remember(u32 slot, u64 id)
{
	struct walker *walker = walker_at(slot);
	struct stack_memo *memo = walker ? memo_of(walker) : NULL;

	if (!memo || bpf_get_prandom_u32() % MEMO_LEARNING_ODDS)
		return 0;

	u64 size = walker->kernel_stack_top - walker->context;

	if (walker->stack.count > MEMO_MAX_FRAMES || !memo_copy_stack(walker, size))
		return 0;
	*memo = (struct stack_memo){ .entry = memo_read_entry(walker), .epoch = walker->epoch };
	for (u32 i = 0; i < MEMO_MAX_FRAMES && i + 1 < walker->stack.count; i++) {
		int place = memo_find_place(slot, i, size / sizeof(u64));
		u32 index = memo->count % MEMO_MAX_FRAMES;

		if (place == -1 && i < MEMO_MAX_OWN_FRAMES && !index)
			continue;
		if (place < 0)
			return 0;
		memo->addresses[index] = walker->words[i];
		memo->places[index] = place;
		memo->size = (place + 1) * sizeof(u64);
		memo->count++;
	}
	memo->id = memo->count ? id : 0;
	return 0;
}

#else /* arm64 kernels follow frame pointers, which is cheap already */

static __always_inline u64 memo_recall(u32 slot)
{
	return 0;
}

static __always_inline void memo_remember(u32 slot, u64 id)
{
}

#endif
