/*
 * The steps of a walk along a thread's Python frames, the same in BPF and in user space. Before
 * including this, define
 *
 *	static bool runtime_read(void *memory, __u64 address, void *out, __u32 size);
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* A thread's id is its pthread_t. On arm64 that lies just below the thread pointer. */
#define CPYTHON_THREAD_ID_REACH (ARCH_ARM64 ? 4096 : 1)
#define CPYTHON_LOOP_FRAME_BYTES 512
#define CPYTHON_FIRST_SHIM_OWNER 3
/* From 3.14 on, a frame's reference to its code has flags in the low bits. */
#define CPYTHON_REFERENCE_TAGS 7ULL

struct cpython_string {
	__u64 references, type;
	__u64 length, hash;
	__u8 state;
};

/* The start of a bytes object. */
struct cpython_bytes {
	__u64 references, type;
	__u64 size, hash;
	__u64 first;
};

#define CPYTHON_STRING_UNIT(state) ((state) >> 2 & 7)
#define CPYTHON_STRING_COMPACT 0x20
#define CPYTHON_STRING_ASCII 0x40

/* 0 if it cannot be read. */
ABI_INLINE __u64 cpython__pointer(void *memory, __u64 address)
{
	__u64 pointer;

	return runtime_read(memory, address, &pointer, sizeof(pointer)) ? pointer : 0;
}

ABI_INLINE void cpython__start(const struct cpython_layout *layout, __u64 runtime,
			       struct chain_cursor *cursor, void *memory)
{
	cursor->group = cpython__pointer(memory, runtime + layout->runtime_interpreters);
	cursor->thread = 0;
}

/* A new thread's state has its parent's id at first, and no frame. */
ABI_INLINE bool cpython__is_own_thread(const struct cpython_layout *layout,
				       struct chain_cursor *cursor, void *memory)
{
	__u64 id = cpython__pointer(memory, cursor->thread + layout->thread_id);

	if (cursor->thread_pointer - id >= CPYTHON_THREAD_ID_REACH)
		return false;
	cursor->frame = cpython__pointer(memory, cursor->thread + layout->thread_frame);
	cursor->fallback = 0;
	if (!layout->has_cframe)
		return cursor->frame;

	__u64 cframe = cursor->frame;

	cursor->frame = cpython__pointer(memory, cframe + layout->cframe_frame);
	/* The loop makes its record the thread's own before it fills it in. */
	if (cframe - cursor->stack_pointer < CPYTHON_LOOP_FRAME_BYTES) {
		cframe = cpython__pointer(memory, cframe + layout->cframe_previous);
		cursor->fallback = cpython__pointer(memory, cframe + layout->cframe_frame);
	}
	if (!cursor->frame)
		cursor->frame = cursor->fallback;
	return cursor->frame;
}

ABI_INLINE enum chain_search cpython__search(const struct cpython_layout *layout,
					     struct chain_cursor *cursor, void *memory)
{
	if (cursor->thread) {
		if (cpython__is_own_thread(layout, cursor, memory))
			return CHAIN_FOUND;
		cursor->thread = cpython__pointer(memory, cursor->thread + layout->thread_next);
		return CHAIN_SEARCHING;
	}
	if (!cursor->group)
		return CHAIN_NOT_FOUND;
	cursor->thread = cpython__pointer(memory, cursor->group + layout->interpreter_threads);
	cursor->group = cpython__pointer(memory, cursor->group + layout->interpreter_next);
	return CHAIN_SEARCHING;
}

/* Returns the address of the characters of the string that a field points to, or 0. */
ABI_INLINE __u64 cpython__characters(const struct cpython_layout *layout, __u64 field,
				     __u16 *ret_size, __u16 *ret_unit, void *memory)
{
	__u64 address = cpython__pointer(memory, field);
	struct cpython_string string;

	if (!runtime_read(memory, address, &string, sizeof(string)) ||
	    !(string.state & CPYTHON_STRING_COMPACT) || string.length >> 13)
		return 0;
	*ret_unit = CPYTHON_STRING_UNIT(string.state);
	*ret_size = string.length * *ret_unit;
	return address +
	       (string.state & CPYTHON_STRING_ASCII ? layout->ascii_size : layout->compact_size);
}

ABI_INLINE bool cpython__read_function(const struct cpython_layout *layout, __u64 code,
				       struct runtime_name *name, void *memory)
{
	__u64 text = cpython__characters(layout, code + layout->code_name, &name->function_size,
					 &name->function_unit, memory);
	__u64 size = name->function_size;

	if (size > sizeof(name->function))
		size = sizeof(name->function);
	return text && runtime_read(memory, text, name->function, size);
}

ABI_INLINE bool cpython__read_source(const struct cpython_layout *layout, __u64 code,
				     struct runtime_name *name, void *memory)
{
	__u64 text = cpython__characters(layout, code + layout->code_file, &name->source_size,
					 &name->source_unit, memory);
	__u64 size = name->source_size;

	if (size > sizeof(name->source))
		size = sizeof(name->source);
	return text && runtime_read(memory, text + name->source_size - size, name->source, size);
}

/* Tells a code object's table of lines from any that has its address later. 0 if it has none. */
ABI_INLINE __u64 cpython__check_lines(const struct cpython_layout *layout, __u64 code, void *memory)
{
	__u64 table = cpython__pointer(memory, code + layout->code_lines);
	struct cpython_bytes bytes;
	__u32 first_line;

	if (!runtime_read(memory, table, &bytes, sizeof(bytes)) ||
	    !runtime_read(memory, code + layout->code_first_line, &first_line, sizeof(first_line)))
		return 0;
	return hash_word(hash_word(hash_word(table, bytes.type), bytes.size << 32 | first_line),
			 bytes.size < sizeof(bytes.first) ? (__u16)bytes.first : bytes.first) |
	       1;
}

/* User space reads the table, which can be of any size. */
ABI_INLINE void cpython__note_position(const struct cpython_layout *layout, __u64 frame, __u64 code,
				       struct runtime_name *name, void *memory)
{
	__u64 instruction;

	if (!runtime_read(memory, frame + layout->frame_instruction, &instruction,
			  sizeof(instruction)))
		return;
	name->position = instruction - (layout->code_bytecode ? code + layout->code_bytecode : 0);
	name->check = cpython__check_lines(layout, code, memory);
	name->code = name->check ? code : 0;
}

/* Moves to the caller, or to 0. The name is filled in for the two roles that are frames. */
ABI_INLINE enum runtime_role cpython__step(const struct cpython_layout *layout,
					   struct chain_cursor *cursor, struct runtime_name *name,
					   void *memory)
{
	__u64 frame = cursor->frame;
	__u8 entry;

	if (!runtime_read(memory, frame + layout->frame_entry, &entry, sizeof(entry)) ||
	    !runtime_read(memory, frame + layout->frame_previous, &cursor->frame, sizeof(frame)))
		return ROLE_CHAIN_CUT;
	if (layout->entry == CPYTHON_ENTRY_SHIM && entry >= CPYTHON_FIRST_SHIM_OWNER)
		return ROLE_CHAIN_BOUNDARY;

	__u64 code = cpython__pointer(memory, frame + layout->frame_code) & ~CPYTHON_REFERENCE_TAGS;

	__builtin_memset(name, 0, sizeof(*name));
	if (!cpython__read_function(layout, code, name, memory) ||
	    !cpython__read_source(layout, code, name, memory))
		return ROLE_CHAIN_CUT;
	if (layout->wants_lines)
		cpython__note_position(layout, frame, code, name, memory);
	if (layout->entry == CPYTHON_ENTRY_ALWAYS || (layout->entry == CPYTHON_ENTRY_FLAG && entry))
		return ROLE_CHAIN_OUTERMOST;
	return ROLE_CHAIN_FRAME;
}
