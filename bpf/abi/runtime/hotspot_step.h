/*
 * Steps over a frame of HotSpot's generated code, the same in BPF and in user space. Before
 * including this, define runtime_read() and include unwind_step.h.
 */
#pragma once

#include "bpf/abi/runtime/hotspot_code.h"

/* A byte of the segment map says how many segments to go back towards the start of the block. */
#define HOTSPOT_FREE_SEGMENT 0xff
#define HOTSPOT_MAX_HOPS 24
#define HOTSPOT_MAX_FRAME_WORDS 2048
#define HOTSPOT_MAX_STUB_BYTES 4096

/* A blob's kind is told by the first eight bytes of its name. */
#define HOTSPOT_NAME_METHOD 0x00646f6874656d6eULL  /* "nmethod" */
#define HOTSPOT_NAME_NATIVE 0x6e2065766974616eULL  /* "native n" */
#define HOTSPOT_NAME_VTABLE 0x6320656c62617476ULL  /* "vtable c" */
#define HOTSPOT_NAME_ADAPTER 0x204932432f433249ULL /* "I2C/C2I " */
#define HOTSPOT_NAME_FLUSH 0x63695f6873756c66ULL   /* "flush_ic" */

/* The stub that checks a method on entry pushes this before its frame record. */
#define HOTSPOT_BARRIER_COOKIE (~0ULL)
#define HOTSPOT_MAX_ARGUMENT_BYTES (256 * 8)

/* Below the frame pointer of an interpreted frame. */
#define HOTSPOT_SENDER_SP_SLOT 8
#define HOTSPOT_METHOD_SLOT 24

/* A compiled frame's detail is the id of its compilation above its offset in the blob. */
#define HOTSPOT_ID_SHIFT 28
#define HOTSPOT_OFFSET_MASK ((1ULL << HOTSPOT_ID_SHIFT) - 1)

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
	if (layout->release >= HOTSPOT_OFFSETS_RELEASE)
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
		site->frame.role = ROLE_STUB;
		site->shape = HOTSPOT_CALL_STUB;
	} else if (blob) {
		hotspot__locate_in_blob(&jvm->layout, state, blob, site, memory);
	} else if (hotspot_range__has(&jvm->interpreter, state->pc)) {
		hotspot__locate_in_interpreter(jvm, state, site);
	}
}

/* The addresses of the symbols that name a method. */
ABI_INLINE bool hotspot__find_symbols(const struct hotspot_layout *layout, __u64 method,
				      __u64 *ret_class, __u64 *ret_name, void *memory)
{
	__u64 constant = hotspot__number(memory, method + layout->method_const, 8);
	__u64 pool = hotspot__number(memory, constant + layout->const_pool, 8);
	__u64 index = hotspot__number(memory, constant + layout->const_name, 2);
	__u64 holder = hotspot__number(memory, pool + layout->pool_holder, 8);

	*ret_name = hotspot__number(memory, pool + layout->pool_size + 8 * index, 8);
	*ret_class = hotspot__number(memory, holder + layout->class_name, 8);
	return index && *ret_name && *ret_class;
}

/*
 * An unloaded method's address is used again, and so are those of its symbols. But a symbol has
 * 16 random bits just before its length. Returns 0 for what is no method.
 */
ABI_INLINE __u64 hotspot__fingerprint(const struct hotspot_layout *layout, __u64 method,
				      void *memory)
{
	__u64 class, name;

	if (!hotspot__find_symbols(layout, method, &class, &name, memory))
		return 0;

	__u64 class_mark = hotspot__number(memory, class + layout->symbol_length - 2, 4);
	__u64 name_mark = hotspot__number(memory, name + layout->symbol_length - 2, 4);

	if (!class_mark || !name_mark)
		return 0;
	return (hash_word(hash_word(class, name), class_mark << 32 | name_mark) | 1) &
	       WORD_PAYLOAD_MASK;
}

ABI_INLINE enum unwind_result hotspot__resume_at(struct unwind_state *state, __u64 pc, __u64 sp)
{
	state->pc = pc & ARCH_CODE_MASK;
	state->sp = sp;
	state->bx.form = UNWIND_VALUE_LOST;
	state->sp_is_bound = false;
	state->after_call = true;
	state->is_innermost = false;
	state->has_registers = false;
	return UNWIND_MORE;
}

/* Only generated code calls Java's, so any other return address is a misreading. */
ABI_INLINE enum unwind_result hotspot__return_to(const struct hotspot_process *jvm,
						 struct unwind_state *state, __u64 pc, __u64 sp)
{
	if (!hotspot__owns(jvm, pc & ARCH_CODE_MASK))
		return UNWIND_STUCK;
	return hotspot__resume_at(state, pc, sp);
}

/* Both give 0 for what cannot be had. */
ABI_INLINE __u64 hotspot__slot(void *memory, __u64 address)
{
	__u64 word;

	return unwind_read(memory, address, &word) ? word : 0;
}

ABI_INLINE __u64 hotspot__register(const struct unwind_state *state, __u32 reg, void *memory)
{
	__u64 word;

	return unwind__read_register(state, reg, memory, &word) ? word : 0;
}

/* A record is a saved frame pointer, and the return address above it. */
ABI_INLINE enum unwind_result hotspot__pop_record(const struct hotspot_process *jvm,
						  struct unwind_state *state, __u64 record,
						  __u64 sp, void *memory)
{
	state->fp = (struct unwind_value){ record, UNWIND_VALUE_IN_MEMORY };
	return hotspot__return_to(jvm, state, hotspot__slot(memory, record + 8), sp);
}

/* For code that has saved nothing. `top` is what the stack pointer was when it was called. */
ABI_INLINE __u64 hotspot__fresh_return(const struct unwind_state *state, __u64 top, void *memory)
{
	if (!state->is_innermost)
		return 0;
	return ARCH_X86_64 ? hotspot__slot(memory, top)
			   : hotspot__register(state, ARCH_REG_RA, memory);
}

/* The frame pointer may be that of a distant frame, so a caller must be seen to call this blob. */
ABI_INLINE enum unwind_result hotspot__step_stub(const struct hotspot_process *jvm,
						 struct unwind_state *state,
						 const struct jit_site *site, void *memory)
{
	__u64 fp = hotspot__register(state, ARCH_REG_FP, memory);
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);
	__u64 record = state->sp;
	/* On arm64, the link register is just as it was after a stub has pushed its record. */
	bool has_record = ARCH_ARM64 && fp >= state->sp &&
			  (hotspot__slot(memory, fp + 8) & ARCH_CODE_MASK) == pc;

	if (!has_record && hotspot__calls(pc, site->start, site->size, memory))
		return hotspot__return_to(jvm, state, pc, state->sp + ARCH_CALL_SIZE);
	if (!state->is_innermost || hotspot__slot(memory, record) != fp)
		record = fp;

	__u64 slot =
		record + (hotspot__slot(memory, record + 8) == HOTSPOT_BARRIER_COOKIE ? 16 : 8);

	pc = hotspot__slot(memory, slot) & ARCH_CODE_MASK;
	if (record - state->sp >= HOTSPOT_MAX_STUB_BYTES ||
	    !hotspot__calls(pc, site->start, site->size, memory))
		return UNWIND_STUCK;
	state->fp = (struct unwind_value){ record, UNWIND_VALUE_IN_MEMORY };
	return hotspot__return_to(jvm, state, pc, slot + 8);
}

ABI_INLINE enum unwind_result hotspot__step_vm_leaf(struct unwind_state *state, void *memory)
{
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);

	return pc ? hotspot__resume_at(state, pc, state->sp + ARCH_CALL_SIZE) : UNWIND_STUCK;
}

/* One that leads to the interpreter notes its caller's stack pointer before it moves its own. */
ABI_INLINE enum unwind_result hotspot__step_adapter(const struct hotspot_process *jvm,
						    struct unwind_state *state, void *memory)
{
	__u64 pc = hotspot__fresh_return(state, state->sp, memory);
	__u64 sp = hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory);

	if (hotspot_range__has(&jvm->interpreter, pc) || pc == jvm->call_stub_return)
		return hotspot__return_to(jvm, state, pc, state->sp + ARCH_CALL_SIZE);
	if (ARCH_ARM64)
		return UNWIND_STUCK;
	if (sp - state->sp - ARCH_CALL_SIZE > HOTSPOT_MAX_ARGUMENT_BYTES)
		sp = state->sp + ARCH_CALL_SIZE;
	/* Earlier on, the register may still hold what an outer call left there. */
	else if (sp != state->sp + ARCH_CALL_SIZE && !hotspot__ends_adapter(state->pc, memory))
		return UNWIND_STUCK;
	return hotspot__return_to(jvm, state, pc, sp);
}

/* The slots are pushed one by one, and until then registers hold what they will. */
ABI_INLINE enum unwind_result hotspot__step_interpreted(const struct hotspot_process *jvm,
							struct unwind_state *state,
							struct jit_site *site, void *memory)
{
	__u64 fp = hotspot__register(state, ARCH_REG_FP, memory), filled = fp - state->sp;

	if (fp < state->sp || fp % 8)
		return UNWIND_STUCK;

	__u64 sp = filled >= HOTSPOT_SENDER_SP_SLOT
			   ? hotspot__slot(memory, fp - HOTSPOT_SENDER_SP_SLOT)
			   : hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory);

	site->frame.role = ROLE_INTERPRETED;
	site->frame.address = filled >= HOTSPOT_METHOD_SLOT
				      ? hotspot__slot(memory, fp - HOTSPOT_METHOD_SLOT)
				      : hotspot__register(state, HOTSPOT_REG_METHOD, memory);
	/* On arm64 an interpreted caller's stack pointer is lowered for its operands. */
	if (ARCH_ARM64 && sp <= fp &&
	    hotspot_range__has(&jvm->interpreter, hotspot__slot(memory, fp + 8) & ARCH_CODE_MASK))
		sp = fp + 16;
	return sp > fp ? hotspot__pop_record(jvm, state, fp, sp, memory) : UNWIND_STUCK;
}

/* On x86-64 the return address is popped to make room for locals, and pushed again at the pivot. */
ABI_INLINE enum unwind_result hotspot__step_entering(const struct hotspot_process *jvm,
						     struct unwind_state *state,
						     struct jit_site *site, void *memory)
{
	__s64 past_pivot = site->size;
	__u64 pc = hotspot__fresh_return(state, state->sp + (past_pivot > 1 ? 8 : 0), memory);

	site->frame.role = ROLE_INTERPRETED;
	site->frame.address = hotspot__register(state, HOTSPOT_REG_METHOD, memory);
	if (ARCH_ARM64 && !hotspot_range__has(&jvm->interpreter, pc))
		return UNWIND_STUCK;
	if (!hotspot__owns(jvm, pc))
		pc = hotspot__register(state, HOTSPOT_REG_ENTRY_RETURN, memory);
	return hotspot__return_to(jvm, state, pc,
				  hotspot__register(state, HOTSPOT_REG_ENTRY_SP, memory));
}

/* The return address is popped at the pivot. */
ABI_INLINE enum unwind_result hotspot__step_leaving(const struct hotspot_process *jvm,
						    struct unwind_state *state,
						    const struct jit_site *site, void *memory)
{
	__u64 pc = (__s64)site->size > 0 ? hotspot__register(state, HOTSPOT_REG_EXIT_RETURN, memory)
					 : hotspot__fresh_return(state, state->sp, memory);

	return hotspot__return_to(jvm, state, pc,
				  hotspot__register(state, HOTSPOT_REG_EXIT_SP, memory));
}

ABI_INLINE enum unwind_result hotspot__unwind(const struct hotspot_process *jvm,
					      struct unwind_state *state, struct jit_site *site,
					      void *memory)
{
	__u64 end = state->sp + site->size;

	switch (site->shape) {
	case HOTSPOT_FRAMELESS:
		end = state->sp + ARCH_CALL_SIZE;
		/* fall through */
	case HOTSPOT_UNSAVED:
		return hotspot__return_to(
			jvm, state, hotspot__fresh_return(state, end - ARCH_CALL_SIZE, memory),
			end);
	case HOTSPOT_VM_LEAF:
		return hotspot__step_vm_leaf(state, memory);
	case HOTSPOT_PUSHED:
		return hotspot__pop_record(jvm, state, state->sp, state->sp + 16, memory);
	case HOTSPOT_SIZED:
		if (state->sp_is_bound)
			return UNWIND_STUCK;
		if (!state->is_innermost)
			end += hotspot__pushed_for_call(state->pc, memory);
		return hotspot__pop_record(jvm, state, end - 16, end, memory);
	case HOTSPOT_STUB:
		return hotspot__step_stub(jvm, state, site, memory);
	case HOTSPOT_ADAPTER:
		return hotspot__step_adapter(jvm, state, memory);
	case HOTSPOT_CALL_STUB:
		return unwind__by_frame_pointer(state, memory);
	case HOTSPOT_INTERPRETED:
		return hotspot__step_interpreted(jvm, state, site, memory);
	case HOTSPOT_ENTERING:
		return hotspot__step_entering(jvm, state, site, memory);
	case HOTSPOT_LEAVING:
		return hotspot__step_leaving(jvm, state, site, memory);
	default:
		return UNWIND_STUCK;
	}
}

/* False if the frame that was just stepped over turns out to be none. */
ABI_INLINE bool hotspot__identify(const struct hotspot_process *jvm, struct jit_frame *frame,
				  void *memory)
{
	if (frame->role != ROLE_INTERPRETED)
		return true;
	frame->detail = hotspot__fingerprint(&jvm->layout, frame->address, memory);
	return frame->detail;
}
