/*
 * Adds an interpreter's frames to a stack. The interpreter is known by its file, not its process,
 * and names leave with the stack, so a process that lives for a moment gets them too.
 */
#pragma once

#include "bpf/lib/stacks/walker.bpf.h"

static __always_inline bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	return !bpf_probe_read_user(out, size, (void *)address);
}

#include "bpf/abi/runtime/chain_steps.h"

#define SENT_NAMES 8192
/* Loops are nested, since the verifier walks through every turn of one. */
#define CHAIN_ROUND 32

DEFINE_MAP(runtime_files, BPF_MAP_TYPE_HASH, struct runtime_file_key, struct runtime_file,
	   2 * MAX_RUNTIME_FILES, 0);
DEFINE_MAP(names_sent, BPF_MAP_TYPE_ARRAY, u32, u64, SENT_NAMES, 0);

/* User space sets this when runtime_files gets its first entry. */
volatile __u32 runtime_files_exist;

static __always_inline u64 task_thread_pointer(struct task_struct *task)
{
#if ARCH_X86_64
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}

/* Sees each executable file that a walk meets, once walker->mapping.file describes it. */
static __always_inline void chain_notice(struct walker *walker, const struct code_mapping *mapping)
{
	if (!runtime_files_exist)
		return;

	struct runtime_file_key *key = &walker->chain.key;
	const struct file_key *identity = &walker->mapping.file;

	*key = (struct runtime_file_key){ .module = mapping->module };
	if (mapping->module == MODULE_UNKNOWN)
		*key = (struct runtime_file_key){ MODULE_UNKNOWN, identity->inode, identity->size,
						  identity->mtime_ns };

	struct runtime_file *file = bpf_map_lookup_elem(&runtime_files, key);

	if (!file || file->code_offset - mapping->offset >= mapping->end - mapping->start)
		return;
	walker->chain.file = *file;
	walker->chain.globals = mapping->start - mapping->offset + file->code_offset + file->anchor;
}

__noinline int chain_search_one(u32 slot)
{
	struct walker *walker = walker_at(slot);

	return walker ? (int)chain__search(&walker->chain.file, &walker->chain.cursor, NULL)
		      : CHAIN_NOT_FOUND;
}

__noinline int chain_search_round(u32 slot)
{
	int result = CHAIN_SEARCHING;

	for (int i = 0; i < RUNTIME_SEARCH_ROUND && result == CHAIN_SEARCHING; i++)
		result = chain_search_one(slot);
	return result;
}

/* The record that was this thread's last time is tried first. */
__noinline int chain_find_thread(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return false;

	struct chain_cursor *cursor = &walker->chain.cursor;
	u64 *last = &walker->chain.threads[walker->stack.tid % CACHED_THREADS];

	cursor->thread_pointer = task_thread_pointer(current_task_untyped());
	cursor->stack_pointer = user_regs__sp(&walker->regs);
	cursor->thread = *last;
	cursor->group = 0;
	if (chain_search_one(slot) == CHAIN_FOUND)
		return true;

	int result = CHAIN_SEARCHING;

	chain__start(&walker->chain.file, walker->chain.globals, cursor, NULL);
	for (int i = 0; i < RUNTIME_SEARCH_ROUND && result == CHAIN_SEARCHING; i++)
		result = chain_search_round(slot);
	*last = cursor->thread;
	return result == CHAIN_FOUND;
}

/* Returns the id of the name that the walker holds, or 0 if user space cannot be told of it. */
__noinline u64 chain_send_name(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct name_message *message = &walker->chain.message;
	u64 id = word__of_runtime(ROLE_CHAIN_FRAME, walker->chain.file.number,
				  runtime_name__hash(&message->name, stack_config.seed));
	u64 *sent = array_at(&names_sent, id % SENT_NAMES);

	if (!sent || *sent == id)
		return id;
	message->head = (struct message_head){ MESSAGE_NAME, 0, id };
	return ring_send(message, sizeof(*message), false) ? *sent = id : 0;
}

__noinline int chain_step(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return ROLE_CHAIN_CUT;
	if (walker->stack.count >= MAX_STACK_WORDS - 1) {
		walker->chain.cursor.fallback = 0;
		return ROLE_CHAIN_CUT;
	}
	return (int)chain__step(&walker->chain.file, &walker->chain.cursor,
				&walker->chain.message.name, NULL);
}

/* Returns whether there are more. */
__noinline int chain_add_frame(u32 slot)
{
	struct walker *walker = walker_at(slot);
	u32 role = chain_step(slot);
	u64 id = 0;

	if (!walker || role == ROLE_CHAIN_CUT)
		return false;
	if (role != ROLE_CHAIN_BOUNDARY) {
		id = chain_send_name(slot);
		if (!id)
			return false;
	}
	walker_push(walker, word__of_runtime(role, walker->chain.file.number, id));
	walker->chain.is_whole = !walker->chain.cursor.frame;
	return !walker->chain.is_whole;
}

__noinline int chain_add_round(u32 slot)
{
	for (int i = 0; i < CHAIN_ROUND; i++) {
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
	struct walker *walker = walker_at(slot);

	if (!walker || !walker->chain.globals)
		return 0;
	walker->chain.is_whole = false;
	if (chain_find_thread(slot))
		chain_add_frames(slot, walker);
	if (!walker->chain.is_whole)
		walker_push(walker, word__of_runtime(ROLE_CHAIN_CUT, walker->chain.file.number, 0));
	return 0;
}

/* For a snapshot, whose native frames user space has yet to find. */
__noinline int chain_send(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker || !walker->chain.globals)
		return 0;
	walker->stack.count = 0;
	walker->stack.flags = STACK_IS_CHAIN;
	chain_add(slot);
	return walker_send_stack(walker, walker->stack.head.id, false);
}
