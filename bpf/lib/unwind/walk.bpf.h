/* How the steps that BPF shares with user space read memory here, and why walks ended. */
#pragma once

#include "bpf/lib/stacks/walker.bpf.h"

/* Each walker has a row of its own, so counting needs no atomic. */
DEFINE_MAP(walk_ends, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, WALKERS_PER_CPU *WALK_ENDS, 0);

static __always_inline void walk_count_end(u32 slot, enum walk_end end)
{
	u64 *count = array_at(&walk_ends, slot % WALKERS_PER_CPU * WALK_ENDS + end);

	if (count)
		++*count;
}

/* What the steps know as `memory`, unless that is NULL. The compiler leaves nothing of it. */
struct walk_reader {
	struct walker *walker; /* notes a failure */
	bool is_windowed;
};

#define WALK_READER(walker) (&(struct walk_reader){ walker, .is_windowed = false })
#define STACK_READER(walker) (&(struct walk_reader){ walker, .is_windowed = true })

static __always_inline bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	struct walk_reader *reader = memory;

	if (!bpf_probe_read_user(out, size, (void *)address))
		return true;
	if (reader)
		reader->walker->read_failed = true;
	return false;
}

/* The bits of an address that choose a word of the window. An aligned one lies within a page. */
#define WINDOW_INDEX_BITS ((WINDOW_WORDS - 1) * sizeof(u64))

static __always_inline void window_clear(struct stack_window *window)
{
	window->start = WINDOW_INDEX_BITS;
}

static __always_inline bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct walk_reader *reader = memory;

	if (!reader || !reader->is_windowed)
		return runtime_read(memory, address, word, sizeof(*word));

	struct stack_window *window = &reader->walker->window;

	if (window->start != (address & ~WINDOW_INDEX_BITS)) {
		window->start = address & ~WINDOW_INDEX_BITS;
		if (!runtime_read(memory, window->start, window->words, sizeof(window->words))) {
			window_clear(window);
			return false;
		}
	}
	*word = window->words[(address & WINDOW_INDEX_BITS) / sizeof(u64)];
	return true;
}

#include "bpf/abi/unwind/unwind_step.h"
