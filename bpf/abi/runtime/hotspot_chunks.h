/*
 * A virtual thread that yields moves its frames to chunks in the heap, and gets them back a few at
 * a time. The last that has come back returns to a barrier, and above it lies the entry: the frame
 * by which the carrier thread came in. So a walk leaves the stack there, and returns to the entry.
 *
 * It stands at the barrier whenever it moves between the stack and a chunk, in a step that reads
 * nothing of where it goes. User space can then copy that memory first, as it does a stack. Of a
 * running thread's chunks it has no copy, and rightly gets no further.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_frame.h"

/* The fields of a ContinuationEntry, which a frame record follows. */
#define HOTSPOT_ENTRY_CONTINUATION 16
#define HOTSPOT_ENTRY_IS_VIRTUAL 32
#define HOTSPOT_ENTRY_ARGUMENTS 36
#define HOTSPOT_ENTRY_BYTES 64
/* Arguments lie between the last frame and the entry. */
#define HOTSPOT_MAX_ENTRY_DISTANCE 256
/* What a stub keeps on the stack, if it has a result to hand on. */
#define HOTSPOT_THAW_SAVED_BYTES 32
#define HOTSPOT_LOCALS_SLOT (HOTSPOT_BYTECODE_SLOT - 8)

/* The entry's address, or 0. */
ABI_INLINE __u64 hotspot__find_entry(const struct hotspot_process *jvm, __u64 sp, void *memory)
{
	for (__u64 distance = 0; distance < HOTSPOT_MAX_ENTRY_DISTANCE; distance += 16) {
		__u64 entry = sp + distance, words, pc;

		if (!unwind_read(memory, entry + HOTSPOT_ENTRY_ARGUMENTS - 4, &words) ||
		    !unwind_read(memory, entry + HOTSPOT_ENTRY_BYTES + 8, &pc))
			break;
		if (distance - 8 * (words >> 32) < 16 && hotspot__owns(jvm, pc & ARCH_CODE_MASK))
			return entry;
	}
	return 0;
}

ABI_INLINE bool hotspot__read_reference(const struct hotspot_chunks *chunks, __u64 field,
					__u64 *ret_object, void *memory)
{
	__u64 word;

	if (!runtime_read(memory, field, &word, sizeof(word)))
		return false;
	if (chunks->is_compressed) {
		word = (__u32)word;
		word = word ? chunks->reference_base + (word << chunks->reference_shift) : 0;
	} else if (word >> 48 || word < 1 << 16) {
		/* ZGC shifts an address past its colour, which on x86-64 ends at one of four bits.
		 */
		word >>= ARCH_ARM64	 ? 16
			 : word & 0x1000 ? 13
			 : word & 0x2000 ? 14
			 : word & 0x4000 ? 15
					 : 16;
	}
	*ret_object = word;
	return true;
}

/* Goes to the frame record before a chunk's first frame, or with no chunk to the entry's. */
ABI_INLINE enum unwind_result hotspot__go_to_chunk(const struct hotspot_chunks *chunks,
						   struct unwind_state *state, __u64 chunk,
						   void *memory)
{
	__u32 top, bottom, arguments = 0;

	state->detour.end = 0;
	if (!chunk)
		return hotspot__resume_at(state, chunks->barrier, state->detour.resume);
	if (!runtime_read(memory, chunk + chunks->top, &top, sizeof(top)) ||
	    !runtime_read(memory, chunk + chunks->bottom, &bottom, sizeof(bottom)) ||
	    (chunks->arguments &&
	     !runtime_read(memory, chunk + chunks->arguments, &arguments, sizeof(arguments))) ||
	    !hotspot__read_reference(chunks, chunk + chunks->parent, &state->detour.next, memory) ||
	    !top || top > bottom)
		return UNWIND_STUCK;
	chunk += chunks->stack;
	state->detour.end = chunk + 8ULL * (bottom - arguments);
	return hotspot__resume_at(state, chunks->barrier, chunk + 8ULL * top - 16);
}

/* In a chunk, a saved frame pointer is a number of words from where it is saved. */
ABI_INLINE enum unwind_result hotspot__pop_in_chunk(const struct hotspot_process *jvm,
						    struct unwind_state *state, __u64 record,
						    __u64 sp, void *memory)
{
	__u64 words, pc = hotspot__slot(memory, record + 8);

	/* The frames that this walk began in are there already. */
	if (pc == state->detour.leaving || !unwind_read(memory, record, &words))
		return UNWIND_STUCK;
	state->detour.leaving = 0;
	state->fp = (struct unwind_value){ record + 8 * words, UNWIND_VALUE_KNOWN };
	return hotspot__return_to(jvm, state, pc, sp);
}

ABI_INLINE enum unwind_result hotspot__step_barrier(const struct hotspot_process *jvm,
						    struct unwind_state *state,
						    struct jit_site *site, void *memory)
{
	struct unwind_detour *detour = &state->detour;

	if (!detour->resume) {
		__u64 entry = hotspot__find_entry(jvm, state->sp, memory);
		__u64 continuation =
			entry ? hotspot__slot(memory, entry + HOTSPOT_ENTRY_CONTINUATION) : 0;

		if (!continuation ||
		    !hotspot__read_reference(&jvm->chunks,
					     continuation + jvm->chunks.continuation_tail,
					     &detour->next, memory) ||
		    !detour->next)
			return UNWIND_STUCK;
		detour->resume = entry + HOTSPOT_ENTRY_BYTES;
	} else if (!detour->end) {
		detour->resume = 0;
		site->frame = (struct jit_frame){ ROLE_STUB, HOTSPOT_STUB_ENTRY, 0 };
		return hotspot__pop_record(jvm, state, state->sp, state->sp + 16, memory);
	} else if (state->sp + 16 < detour->end) {
		return hotspot__pop_in_chunk(jvm, state, state->sp, state->sp + 16, memory);
	} else if (state->sp < detour->end && !detour->next) {
		/* It has been emptied since the barrier was met. */
		return UNWIND_STUCK;
	}
	return hotspot__go_to_chunk(&jvm->chunks, state, detour->next, memory);
}

ABI_INLINE bool hotspot__is_entry(const struct hotspot_process *jvm, __u64 entry, void *memory)
{
	return (__u32)hotspot__slot(memory, entry + HOTSPOT_ENTRY_IS_VIRTUAL) == 1 &&
	       hotspot__owns(jvm, hotspot__slot(memory, entry + HOTSPOT_ENTRY_BYTES + 8) &
					  ARCH_CODE_MASK);
}

/*
 * These stubs run right below the entry, or below the room that they have made for the frames. On
 * x86-64 the size of that stays in a register while they call the VM.
 */
ABI_INLINE enum unwind_result hotspot__step_thawing(const struct hotspot_process *jvm,
						    struct unwind_state *state, void *memory)
{
	__u64 entry = 0;

	if (state->is_innermost) {
		entry = hotspot__register(state, HOTSPOT_REG_THREAD, memory) +
			jvm->chunks.thread_entry;
		entry = hotspot__number(memory, entry, 8);
		entry = hotspot__is_entry(jvm, entry, memory) ? entry : 0;
	} else if (ARCH_X86_64) {
		__u64 room = (hotspot__register(state, ARCH_REG_BX, memory) + 15) & ~15ULL;

		for (int i = 0; i < 4 && !entry; i++) {
			entry = state->sp + (i < 2 ? room : 0) +
				(i % 2 ? HOTSPOT_THAW_SAVED_BYTES : 0);
			entry = entry >= state->sp && hotspot__is_entry(jvm, entry, memory) ? entry
											    : 0;
		}
	}
	if (!entry)
		return UNWIND_STUCK;
	state->detour.resume = entry + HOTSPOT_ENTRY_BYTES;
	return hotspot__go_to_chunk(&jvm->chunks, state, 0, memory);
}

/* The last frame of a chunk has no return address of any worth, and is known by where it ends. */
ABI_INLINE enum unwind_result hotspot__step_in_chunk(const struct hotspot_process *jvm,
						     struct unwind_state *state,
						     struct jit_site *site, void *memory)
{
	__u64 sp = state->sp + site->size, record = sp - 16, reach = sp + 16;

	if (site->shape == HOTSPOT_INTERPRETED) {
		record = state->fp.word;
		if (record < state->sp || record >= state->detour.end)
			return UNWIND_STUCK;

		__s64 sender = hotspot__slot(memory, record - HOTSPOT_SENDER_SP_SLOT);
		__s64 locals = hotspot__slot(memory, record - HOTSPOT_LOCALS_SLOT);

		site->frame.role = ROLE_INTERPRETED;
		site->frame.address = hotspot__slot(memory, record - HOTSPOT_METHOD_SLOT);
		site->frame.detail = hotspot__find_bytecode(jvm, state, record, memory);
		if (!sender || locals <= 0)
			return UNWIND_STUCK;
		sp = record + 8 * (sender > 2 ? sender : 2);
		reach = record + 8 * locals + 8;
	} else if (site->shape != HOTSPOT_SIZED) {
		return UNWIND_STUCK;
	}
	if (reach >= state->detour.end)
		return hotspot__resume_at(state, jvm->chunks.barrier, state->detour.end);
	return hotspot__pop_in_chunk(jvm, state, record, sp, memory);
}
