/*
 * Hands a walk that has met new code to user space. Every return address is a word of the stack or
 * a register, so the mappings that those point into are all that it needs, even once the process
 * is gone.
 */
#pragma once

#include "bpf/lib/unwind/unwinder.bpf.h"

/* Bounds the time spent on a stack that is full of pointers. */
#define SNAPSHOT_MAX_SEARCHES 1024
/* In eighths. The rest is kept for finished stacks and weights. */
#define SNAPSHOT_MAX_RING_FILL 5
#define BACKLOG_STACK_BYTES (16 * SNAPSHOT_BLOCK_BYTES)
#define OTHER_STACK_BYTES (2 * SNAPSHOT_BLOCK_BYTES)
#define ROOT_FRAMES_BYTES (8 * SNAPSHOT_BLOCK_BYTES)
#define LOWEST_CODE_ADDRESS 0x10000
#define USER_ADDRESS_BITS (ARCH_X86_64 ? 47 : 48)

/* User space fills it in. */
volatile struct stack_holes stack_holes;

static __always_inline struct message_head snapshot_head(struct walker *walker, u32 type)
{
	return (struct message_head){ type, walker->stack.head.walker, walker->stack.head.id };
}

__noinline int snapshot_add_path_part(u32 slot)
{
	struct walker *walker = walker_at(slot);
	const void *name = NULL;

	if (!walker)
		return false;

	struct mapping_message *message = &walker->mapping;
	bool goes_on = path_walk_step(&walker->path, &name) == PATH_GOES_ON;
	u64 used = message->path_size;

	if (!name)
		return goes_on;
	if (used >= MAX_PATH_BYTES)
		return false;

	long size = bpf_probe_read_kernel_str(message->path + used, MAX_NAME_BYTES, name);

	if (size <= 0)
		return false;
	message->path_size += size;
	return goes_on;
}

__noinline int snapshot_send_mapping(u32 slot, u32 index)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct mapping_message *message = &walker->mapping;

	message->head = snapshot_head(walker, MESSAGE_MAPPING);
	message->mapping = walker->mappings[index % CACHED_MAPPINGS];
	message->path_size = 0;
	if (message->mapping.module == MODULE_UNKNOWN) {
		message->mount_ns = BPF_CORE_READ(current_task_untyped(), nsproxy, mnt_ns, ns.inum);
		path_walk_start(&walker->path, path_of_mapped_file(walker->file));
		for (int i = 0; i < MAX_PATH_PARTS && snapshot_add_path_part(slot); i++)
			continue;
	}

	u64 size = __builtin_offsetof(struct mapping_message, path) + message->path_size;

	OPAQUE(size);
	return size <= sizeof(*message) && ring_send(message, size, false);
}

/* Sends the mapping that a word points into, if that is code and has not just been sent. */
__noinline int snapshot_consider(u32 slot, u64 word)
{
	u64 address = word & ARCH_CODE_MASK;

	if (address < LOWEST_CODE_ADDRESS || address >> USER_ADDRESS_BITS ||
	    mapping_recall(slot, address) >= 0)
		return 0;

	struct walker *walker = walker_at(slot);

	if (!walker || walker->searches > SNAPSHOT_MAX_SEARCHES)
		return 0;

	s64 index = mapping_search(slot, address);

	OPAQUE(index);
	if (index >= 0 && index < CACHED_MAPPINGS && walker->mappings[index].executable)
		snapshot_send_mapping(slot, index);
	return 0;
}

__noinline int snapshot_send_block(u32 slot, u64 address)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct memory_message *message = &walker->memory;

	if (bpf_probe_read_user(message->words, sizeof(message->words), (void *)address))
		return 0;
	for (int i = 0; i < SNAPSHOT_BLOCK_WORDS; i++)
		snapshot_consider(slot, message->words[i]);
	message->head = snapshot_head(walker, MESSAGE_MEMORY);
	message->address = address;
	return ring_send(message, sizeof(*message), false);
}

/* The main thread's stack is followed by its arguments and environment, which are not needed. */
static __always_inline u64 snapshot_stack_end(u32 slot, struct mm_struct *mm, u64 sp)
{
	struct vm_area_struct *vma = (void *)vma_find(slot, sp);
	u64 end = BPF_CORE_READ(vma, vm_end), arguments = BPF_CORE_READ(mm, start_stack);

	return arguments >= sp && arguments < end ? arguments + sizeof(u64) : end;
}

/* The end of a hole that starts within the range, or 0. */
__noinline u64 snapshot_find_hole(u64 start, u64 end)
{
	for (int i = 0; i < SNAPSHOT_HOLES; i++) {
		if (stack_holes.holes[i].start - start < end - start)
			return stack_holes.holes[i].end;
	}
	return 0;
}

__noinline u64 snapshot_next_block(u64 address)
{
	address += SNAPSHOT_BLOCK_BYTES;
	return snapshot_find_hole(address, address + 1) ?: address;
}

__noinline int snapshot_send_memory(u32 slot, u64 sp, u64 end)
{
	u64 address = (sp - ARCH_RED_ZONE) & ~(SNAPSHOT_BLOCK_BYTES - 1);

	/* The block that holds only the red zone may never have been touched. */
	if (address + SNAPSHOT_BLOCK_BYTES <= sp) {
		snapshot_send_block(slot, address);
		address += SNAPSHOT_BLOCK_BYTES;
	}
	/* So may a page in the middle of a large frame, so one that cannot be read is passed over.
	 */
	for (int i = 0; i < SNAPSHOT_MAX_BLOCKS && address < end; i++) {
		snapshot_send_block(slot, address);
		address = snapshot_next_block(address);
	}
	return 0;
}

/* Returns the id that user space will give the finished stack, or 0 if there is no room. */
static __always_inline u64 snapshot_send(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker || ring_fill() >= SNAPSHOT_MAX_RING_FILL)
		return 0;

	struct unwind_state *state = &walker->progress.state;
	u64 id = (u64)walker_number(walker) << 40 | (++walker->snapshots + NO_USER_STACK);

	walker->stack.flags |= STACK_IS_UNFINISHED;
	if (!walker_send_stack(walker, id, false))
		return 0;

	unwind_state__settle(state, NULL);
	walker->mapping_count = 0;
	walker->searches = 0;
	snapshot_consider(slot, unwind_state__code_address(state));
	for (int i = 0; i < ARCH_REG_COUNT; i++)
		snapshot_consider(slot, state->registers[i]);

	u64 end = snapshot_stack_end(slot, walker->mm, state->sp), fp = state->fp.word;

	/* A goroutine's stack ends with the heap, so a few of those would fill the ring. */
	if (ring_fill() && end > state->sp + SNAPSHOT_MAX_BLOCKS * SNAPSHOT_BLOCK_BYTES &&
	    !snapshot_find_hole(state->sp, end))
		end = state->sp + BACKLOG_STACK_BYTES;
	snapshot_send_memory(slot, state->sp, end);
	/* The registers of a frame that a signal interrupted lie outside it. */
	if (state->has_registers && state->signal_frame)
		snapshot_send_memory(slot, state->signal_frame,
				     state->signal_frame + ARCH_SIGNAL_PC_OFFSET);
	/* A runtime that has switched stacks, as Go does, leads back by the frame pointer. */
	if (fp < state->sp || fp - state->sp >= SNAPSHOT_MAX_BLOCKS * SNAPSHOT_BLOCK_BYTES ||
	    fp >= end)
		snapshot_send_memory(slot, fp, fp + OTHER_STACK_BYTES);
	walker->chain.cursor.data_end = 0;
	chain_send(slot);
	/* Ruby 3.1 and 3.2 put a megabyte between a thread's first frames and the rest. */
	end = walker->chain.cursor.data_end;
	if (CHAINS_ARE_LOADED && end > state->sp &&
	    end < snapshot_stack_end(slot, walker->mm, state->sp))
		snapshot_send_memory(slot, end, end + ROOT_FRAMES_BYTES);

	walker->progress.head = snapshot_head(walker, MESSAGE_STATE);
	ring_send(&walker->progress, sizeof(walker->progress), true);
	return id;
}
