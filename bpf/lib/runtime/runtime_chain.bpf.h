/*
 * Adds an interpreter's frames to a stack. The interpreter is known by its file, not its process,
 * and names leave with the stack, so a process that lives for a moment gets them too.
 */
#pragma once

#include "bpf/lib/runtime/runtime_file.bpf.h"
#include "bpf/lib/runtime/runtime_name.bpf.h"
#include "bpf/lib/unwind/walk.bpf.h"

#include "bpf/abi/runtime/chain_steps.h"

/* Loops are nested, since the verifier walks through every turn of one. */
#define CHAIN_ROUND 32

static __always_inline u64 task_thread_pointer(struct task_struct *task)
{
#if ARCH_X86_64
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}

/* Each runtime has global functions of its own, so that the verifier checks it alone. */
#define DEFINE_CHAIN(runtime)                                                                      \
	__noinline int runtime##_start(u32 slot)                                                   \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
                                                                                                   \
		if (walker)                                                                        \
			runtime##__start(&walker->chain.file.runtime,                              \
					 walker->chain.cursor.globals, &walker->chain.cursor,      \
					 NULL);                                                    \
		return 0;                                                                          \
	}                                                                                          \
	__noinline int runtime##_search(u32 slot)                                                  \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
                                                                                                   \
		if (!walker)                                                                       \
			return CHAIN_NOT_FOUND;                                                    \
		return (int)runtime##__search(&walker->chain.file.runtime, &walker->chain.cursor,  \
					      NULL);                                               \
	}                                                                                          \
	__noinline int runtime##_step(u32 slot)                                                    \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
                                                                                                   \
		if (!walker)                                                                       \
			return ROLE_CHAIN_CUT;                                                     \
		return (int)runtime##__step(&walker->chain.file.runtime, &walker->chain.cursor,    \
					    &walker->chain.message.name, NULL);                    \
	}
EACH_CHAIN_RUNTIME(DEFINE_CHAIN)

/* Each call takes at least 32 bytes of the stack, so each dispatch is inlined. */
static __always_inline int chain_start(u32 slot, u32 kind)
{
#define START(runtime)                                                                             \
	if (RUNTIME_IS_LOADED(runtime) && kind == RUNTIME_KIND(runtime))                           \
		return runtime##_start(slot);
	EACH_CHAIN_RUNTIME(START)
#undef START
	return 0;
}

static __always_inline int chain_search(u32 slot, u32 kind, int turns)
{
	int result = CHAIN_SEARCHING;

#define SEARCH(runtime)                                                                            \
	if (RUNTIME_IS_LOADED(runtime) && kind == RUNTIME_KIND(runtime)) {                         \
		for (int i = 0; i < turns && result == CHAIN_SEARCHING; i++)                       \
			result = runtime##_search(slot);                                           \
		return result;                                                                     \
	}
	EACH_CHAIN_RUNTIME(SEARCH)
#undef SEARCH
	return CHAIN_NOT_FOUND;
}

__noinline int chain_search_round(u32 slot, u32 kind)
{
	return chain_search(slot, kind, RUNTIME_SEARCH_ROUND);
}

/* The record that was this thread's last time is tried first. */
__noinline int chain_find_thread(u32 slot)
{
	struct walker *walker = WALKER_IF(CHAINS_ARE_LOADED, slot);

	if (!walker)
		return false;

	struct chain_cursor *cursor = &walker->chain.cursor;
	u64 *last = &walker->chain.threads[walker->stack.tid % CACHED_THREADS];

	cursor->globals = walker->chain.met.globals;
	cursor->thread_pointer = task_thread_pointer(current_task_untyped());
	cursor->stack_pointer = user_regs__sp(&walker->regs);
	cursor->pinned = user_regs__pinned(&walker->regs);
	cursor->has_met_jit = walker->jit.process.address_space;
	cursor->thread = *last;
	cursor->group = 0;
	if (chain_search(slot, walker->chain.file.kind, 1) == CHAIN_FOUND)
		return true;

	int result = CHAIN_SEARCHING;

	chain_start(slot, walker->chain.file.kind);
	for (int i = 0; i < RUNTIME_SEARCH_ROUND && result == CHAIN_SEARCHING; i++)
		result = chain_search_round(slot, walker->chain.file.kind);
	*last = cursor->thread;
	return result == CHAIN_FOUND;
}

static __always_inline int chain_step(u32 slot, struct walker *walker)
{
	if (walker->stack.count >= MAX_STACK_WORDS - 1) {
		walker->chain.cursor.fallback = 0;
		return ROLE_CHAIN_CUT;
	}
	if (!chain__count_step(&walker->chain.cursor))
		return ROLE_CHAIN_CUT;
#define STEP(runtime)                                                                              \
	if (RUNTIME_IS_LOADED(runtime) && walker->chain.file.kind == RUNTIME_KIND(runtime))        \
		return runtime##_step(slot);
	EACH_CHAIN_RUNTIME(STEP)
#undef STEP
	return ROLE_CHAIN_CUT;
}

/* Returns whether there are more. */
__noinline int chain_add_frame(u32 slot)
{
	struct walker *walker = WALKER_IF(CHAINS_ARE_LOADED, slot);
	u32 role = walker ? chain_step(slot, walker) : ROLE_CHAIN_CUT;
	u64 id = 0;

	if (!walker || role == ROLE_CHAIN_CUT)
		return false;
	if (role <= ROLE_CHAIN_OUTERMOST) {
		id = name_send(slot, ROLE_CHAIN_FRAME, walker->chain.file.number);
		if (!id)
			return false;
	}
	if (role != ROLE_CHAIN_SKIP)
		walker_push(walker, word__of_runtime(role, walker->chain.file.number, id));
	walker->chain.is_whole = !walker->chain.cursor.frame;
	return !walker->chain.is_whole;
}

__noinline int chain_add_round(u32 slot)
{
	for (int i = 0; CHAINS_ARE_LOADED && i < CHAIN_ROUND; i++) {
		if (!chain_add_frame(slot))
			return false;
	}
	return true;
}

static __always_inline void chain_add_frames(u32 slot, struct walker *walker)
{
	struct chain_cursor *cursor = &walker->chain.cursor;
	u32 count = walker->stack.count;

	for (int attempt = 0; attempt < 2 && cursor->frame && !walker->chain.is_whole; attempt++) {
		walker->stack.count = count;
		cursor->steps = 0;
		for (int i = 0; i < MAX_STACK_WORDS / CHAIN_ROUND && chain_add_round(slot); i++)
			continue;
		cursor->frame = cursor->fallback;
	}
}

/* Adds the running thread's chain to the walker's words, if the walk has met an interpreter. */
__noinline int chain_add(u32 slot)
{
	struct walker *walker = WALKER_IF(CHAINS_ARE_LOADED, slot);

	if (!walker || !walker->chain.met.globals)
		return 0;

	struct runtime_file *file = bpf_map_lookup_elem(&runtime_files, &walker->chain.met.key);

	if (!file)
		return 0;
	walker->chain.file = *file;
	walker->chain.is_whole = false;
	if (chain_find_thread(slot))
		chain_add_frames(slot, walker);
	if (!walker->chain.is_whole)
		walker_push(walker, word__of_runtime(ROLE_CHAIN_CUT, walker->chain.file.number, 0));
	walk_count_end(slot, walker->chain.is_whole ? WALK_CHAIN_WHOLE : WALK_CHAIN_CUT);
	return 0;
}

__noinline int chain_send_words(u32 slot)
{
	struct walker *walker = WALKER_IF(CHAINS_ARE_LOADED, slot);

	return walker && walker_send_stack(walker, walker->stack.head.id, false);
}

/* For a snapshot, whose native frames user space has yet to find. Inlined, to spare the stack. */
static __always_inline void chain_send(u32 slot)
{
	struct walker *walker = WALKER_IF(CHAINS_ARE_LOADED, slot);

	if (!walker || !walker->chain.met.globals)
		return;
	walker->stack.count = 0;
	walker->stack.flags = STACK_IS_CHAIN;
	chain_add(slot);
	chain_send_words(slot);
}
