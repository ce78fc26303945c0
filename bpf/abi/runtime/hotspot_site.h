/* Finds out which of HotSpot's code a walk stands in. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/hotspot_code.h"

/* A byte of the segment map says how many segments to go back towards the start of the block. */
#define HOTSPOT_FREE_SEGMENT 0xff
#define HOTSPOT_MAX_HOPS 24
#define HOTSPOT_MAX_FRAME_WORDS 2048

/* A blob's kind is told by the first eight bytes of its name. */
#define HOTSPOT_NAME_METHOD 0x00646f6874656d6eULL  /* "nmethod" */
#define HOTSPOT_NAME_NATIVE 0x6e2065766974616eULL  /* "native n" */
#define HOTSPOT_NAME_VTABLE 0x6320656c62617476ULL  /* "vtable c" */
#define HOTSPOT_NAME_ADAPTER 0x204932432f433249ULL /* "I2C/C2I " */
#define HOTSPOT_NAME_FLUSH 0x63695f6873756c66ULL   /* "flush_ic" */

/* A compiled frame's detail is the id of its compilation above its offset in the blob. */
#define HOTSPOT_ID_SHIFT 28
#define HOTSPOT_OFFSET_MASK ((1ULL << HOTSPOT_ID_SHIFT) - 1)

/* A stub's address is that of its name, or one of these. */
enum {
	HOTSPOT_STUB_CALL,
	HOTSPOT_STUB_ENTRY, /* of a virtual thread */
};

/* A number of up to 8 bytes, or 0 if it cannot be read. */
ABI_INLINE __u64 hotspot__number(void *memory, __u64 address, __u32 size)
{
	__u64 number = 0;

	return runtime_read(memory, address, &number, size) ? number : 0;
}

ABI_INLINE bool hotspot_range__has(const struct hotspot_range *range, __u64 address)
{
	return address - range->start < range->end - range->start;
}

/* The address of the blob around some code, or 0. */
ABI_INLINE __u64 hotspot__find_blob(const struct hotspot_process *jvm, __u64 address, void *memory)
{
	const struct hotspot_heap *heap = jvm->heaps;

	while (!hotspot_range__has(&heap->code, address)) {
		if (++heap == jvm->heaps + HOTSPOT_MAX_HEAPS)
			return 0;
	}

	__u64 segment = (address - heap->code.start) >> heap->segment_shift;

	for (int hop = 0; hop < HOTSPOT_MAX_HOPS; hop++) {
		__u8 back;

		if (!runtime_read(memory, heap->segment_map + segment, &back, sizeof(back)) ||
		    back == HOTSPOT_FREE_SEGMENT)
			break;
		if (!back)
			return heap->code.start + (segment << heap->segment_shift) +
			       jvm->layout.block_size;
		segment -= back;
	}
	return 0;
}

ABI_INLINE __u64 hotspot__code_start(const struct hotspot_layout *layout, __u64 blob, void *memory)
{
	if (layout->release == 8 || layout->release >= HOTSPOT_OFFSETS_RELEASE)
		return blob + hotspot__number(memory, blob + layout->blob_code, 4);
	return hotspot__number(memory, blob + layout->blob_code, 8);
}

/* Code before this only checks the receiver's class. */
ABI_INLINE __u64 hotspot__verified_entry(const struct hotspot_layout *layout, __u64 blob,
					 void *memory)
{
	if (layout->release >= HOTSPOT_OFFSETS_RELEASE)
		return hotspot__code_start(layout, blob, memory) +
		       hotspot__number(memory, blob + layout->nmethod_entry, 2);
	return hotspot__number(memory, blob + layout->nmethod_entry, 8);
}

ABI_INLINE void hotspot__locate_in_interpreter(const struct hotspot_process *jvm,
					       const struct unwind_state *state,
					       struct jit_site *site)
{
	site->shape = HOTSPOT_INTERPRETED;
	for (int i = 0; i < HOTSPOT_MAX_EDGES && state->is_innermost; i++) {
		const struct hotspot_edge *edge = &jvm->edges[i];

		if (hotspot_range__has(&edge->code, state->pc)) {
			site->shape = edge->is_entry ? HOTSPOT_ENTERING : HOTSPOT_LEAVING;
			site->size = state->pc - edge->pivot;
			break;
		}
	}
}

ABI_INLINE void hotspot__locate_in_blob(const struct hotspot_layout *layout,
					const struct unwind_state *state, __u64 blob,
					struct jit_site *site, void *memory)
{
	__u64 name = hotspot__number(memory, blob + layout->blob_name, 8);
	__u64 kind = hotspot__number(memory, name, 8);
	__u64 words = 0, id = 0;

	/* The name's own page may never have been touched, so only the rest must be readable. */
	if (!name || !runtime_read(memory, blob + layout->blob_frame_words, &words, 4))
		return;
	site->size = words * 8;
	if (kind != HOTSPOT_NAME_METHOD && kind != HOTSPOT_NAME_NATIVE) {
		site->frame = (struct jit_frame){ ROLE_STUB, name, 0 };
		site->shape = kind == HOTSPOT_NAME_VTABLE    ? HOTSPOT_FRAMELESS
			      : kind == HOTSPOT_NAME_ADAPTER ? HOTSPOT_ADAPTER
			      : kind == HOTSPOT_NAME_FLUSH   ? HOTSPOT_VM_LEAF
							     : HOTSPOT_SIZED;
		/* A runtime stub has its stated size only while it calls the VM. */
		if (site->shape == HOTSPOT_SIZED &&
		    (words - 1 >= HOTSPOT_MAX_FRAME_WORDS || state->is_innermost)) {
			site->shape = HOTSPOT_STUB;
			site->start = blob;
			site->size = hotspot__number(memory, blob + layout->blob_size, 4);
		}
		return;
	}
	if (!runtime_read(memory, blob + layout->nmethod_id, &id, 4))
		return;

	site->frame = (struct jit_frame){ ROLE_COMPILED, blob, id << HOTSPOT_ID_SHIFT };
	site->shape = words > HOTSPOT_MAX_FRAME_WORDS ? HOTSPOT_UNKNOWN : HOTSPOT_SIZED;
	/* A method handle's intrinsic only jumps on. */
	if (!words ||
	    (state->is_innermost && state->pc <= hotspot__verified_entry(layout, blob, memory)))
		site->shape = HOTSPOT_FRAMELESS;
	else if (state->is_innermost)
		site->shape = hotspot__shape_at(state->pc, memory);
	if (site->shape == HOTSPOT_SIZED)
		site->frame.detail |=
			(unwind_state__code_address(state) - blob) & HOTSPOT_OFFSET_MASK;
	/* No other native method has so small a frame. */
	if (site->shape == HOTSPOT_SIZED && kind == HOTSPOT_NAME_NATIVE && words == 2)
		site->shape = HOTSPOT_YIELDING;
}

ABI_INLINE bool hotspot__owns(const struct hotspot_process *jvm, __u64 address)
{
	return hotspot_range__has(&jvm->code, address);
}

ABI_INLINE __u64 hotspot__find_code(const struct hotspot_process *jvm,
				    const struct unwind_state *state, void *memory)
{
	if (hotspot_range__has(&jvm->interpreter, state->pc))
		return 0;
	return hotspot__find_blob(jvm, unwind_state__code_address(state), memory);
}

ABI_INLINE void hotspot__locate(const struct hotspot_process *jvm, const struct unwind_state *state,
				__u64 blob, struct jit_site *site, void *memory)
{
	if (state->pc == jvm->call_stub_return) {
		site->frame = (struct jit_frame){ ROLE_STUB, HOTSPOT_STUB_CALL, 0 };
		site->shape = HOTSPOT_CALL_STUB;
	} else if (state->pc == jvm->chunks.barrier) {
		site->shape = HOTSPOT_BARRIER;
	} else if (blob) {
		hotspot__locate_in_blob(&jvm->layout, state, blob, site, memory);
		if (hotspot_range__has(&jvm->chunks.stubs, state->pc))
			site->shape = HOTSPOT_THAWING;
	} else if (hotspot_range__has(&jvm->interpreter, state->pc)) {
		hotspot__locate_in_interpreter(jvm, state, site);
	}
}
