/*
 * The steps of a walk along the frames of a thread's running fiber, which are an array that grows
 * downwards. Define runtime_read() first.
 */
#pragma once

#include "bpf/abi/runtime/name_copy.h"
#include "bpf/abi/runtime/ruby_objects.h"
#include "bpf/abi/runtime/thread_local.h"

/* In cursor->own. */
enum {
	RUBY_FRAMES_END,
	RUBY_FRAME_COPY, /* a struct ruby_frame, since BPF's own stack is nearly full */
};

struct ruby_context {
	__u64 stack, stack_words, frame;
};

#define RUBY_CONTEXT_THREAD 48
#define RUBY_MAX_STACK_WORDS (1U << 28)
/* In place of the number of variables that are left to try. */
#define RUBY_HAS_CONTEXT (~0ULL)

struct ruby_frame {
	__u64 pc, sp, iseq, self, environment;
};

/* An environment points at its frame's flags. The method's entry lies below. */
#define RUBY_ENVIRONMENT_METHOD (-16)
#define RUBY_KIND_MASK 0x7fff0001
#define RUBY_KIND_METHOD 0x11110001
#define RUBY_KIND_TOP 0x44440001
#define RUBY_KIND_C_METHOD 0x55550001
#define RUBY_KIND_C_BLOCK 0x66660001
#define RUBY_KIND_DUMMY 0x79990001
#define RUBY_FLAG_FINISH 0x20 /* rb_vm_exec() returns when this frame does */
#define RUBY_FLAG_IS_C 0x80

#define RUBY_ISEQ_BODY 16
#define RUBY_BODY_PATH 64
#define RUBY_BODY_LABEL 80
#define RUBY_METHOD_ID 24

/* An operator's ID is its serial number. Any other has four bits of kind below that. */
#define RUBY_OPERATOR_IDS 1024
#define RUBY_IDS_PER_PAGE 512
#define RUBY_LARGEST_NIL 8 /* the name of an internal ID */

/* Stripped builds do not say which thread-local variable is the context, so each is tried. */
ABI_INLINE void ruby__start(const struct ruby_layout *layout, __u64 globals,
			    struct chain_cursor *cursor, void *memory)
{
	cursor->thread =
		thread_local__address(&layout->locals, globals, cursor->thread_pointer, memory);
	cursor->group = layout->locals.size / 8;
}

/* Its innermost frame lies in its stack, and its thread points back to it. */
ABI_INLINE bool ruby__enter_context(const struct ruby_layout *layout, __u64 address,
				    struct chain_cursor *cursor, void *memory)
{
	struct ruby_context context;

	if (address < 4096 || address % 8 ||
	    !runtime_read(memory, address, &context, sizeof(context)) ||
	    context.stack_words > RUBY_MAX_STACK_WORDS ||
	    context.frame - context.stack >= 8 * context.stack_words)
		return false;
	cursor->frame = context.frame;
	cursor->own[RUBY_FRAMES_END] = context.stack + 8 * context.stack_words;

	__u64 thread = runtime__pointer(memory, address + RUBY_CONTEXT_THREAD);

	return runtime__pointer(memory, thread + layout->thread_context) == address &&
	       (cursor->own[RUBY_FRAMES_END] - context.frame) % layout->frame_size == 0;
}

/* 0 if they cannot be read. */
ABI_INLINE __u64 ruby__flags(__u64 frame, void *memory)
{
	__u64 field = frame + __builtin_offsetof(struct ruby_frame, environment);

	return runtime__pointer(memory, runtime__pointer(memory, field));
}

/* Frames that come before the first call of the loop have no place on the native stack. */
ABI_INLINE enum chain_search ruby__trim_root(const struct ruby_layout *layout,
					     struct chain_cursor *cursor, void *memory)
{
	__u64 last = cursor->own[RUBY_FRAMES_END] - layout->frame_size;
	__u64 flags = ruby__flags(last, memory);

	if (flags & RUBY_FLAG_IS_C || (flags & RUBY_KIND_MASK) == RUBY_KIND_DUMMY) {
		cursor->own[RUBY_FRAMES_END] = last;
		return last == cursor->frame ? CHAIN_NOT_FOUND : CHAIN_SEARCHING;
	}
	/* Some builds make a frame the innermost before they fill it in. */
	cursor->fallback = last == cursor->frame ? 0 : cursor->frame + layout->frame_size;
	return CHAIN_FOUND;
}

ABI_INLINE enum chain_search ruby__search(const struct ruby_layout *layout,
					  struct chain_cursor *cursor, void *memory)
{
	if (cursor->group == RUBY_HAS_CONTEXT)
		return ruby__trim_root(layout, cursor, memory);
	if (!cursor->group)
		return CHAIN_NOT_FOUND;
	cursor->group--;

	__u64 word = runtime__pointer(memory, cursor->thread + 8 * cursor->group);

	if (ruby__enter_context(layout, word, cursor, memory)) {
		cursor->group = RUBY_HAS_CONTEXT;
		cursor->data_end = cursor->own[RUBY_FRAMES_END];
	}
	return CHAIN_SEARCHING;
}

/* The string that names a C method. */
ABI_INLINE __u64 ruby__method_name(const struct ruby_layout *layout, __u64 globals,
				   __u64 environment, void *memory)
{
	__u64 method = runtime__pointer(memory, environment + RUBY_ENVIRONMENT_METHOD);
	__u64 id = runtime__pointer(memory, method + RUBY_METHOD_ID);
	__u64 serial = id < RUBY_OPERATOR_IDS ? id : id >> 4;
	__u64 page = ruby__item(runtime__pointer(memory, globals + layout->id_names),
				serial / RUBY_IDS_PER_PAGE, memory);

	return ruby__item(page, 2 * (serial % RUBY_IDS_PER_PAGE), memory);
}

ABI_INLINE bool ruby__read_function(const struct ruby_layout *layout, __u64 string,
				    struct runtime_name *name, void *memory)
{
	__u64 size = 0, text = ruby__text(layout, string, &size, memory);

	return text && runtime_name__read_function(name, text, size, memory);
}

/* A path that is not its own real path comes first in an array of the two. */
ABI_INLINE bool ruby__read_source(const struct ruby_layout *layout, __u64 path,
				  struct runtime_name *name, void *memory)
{
	__u64 size = 0, text = ruby__text(layout, ruby__item(path, 0, memory), &size, memory);

	return text && runtime_name__read_source(name, text, size, memory);
}

ABI_INLINE enum runtime_role ruby__read_frame(const struct ruby_layout *layout,
					      struct chain_cursor *cursor,
					      struct runtime_name *name, void *memory)
{
	struct ruby_frame *frame = (struct ruby_frame *)&cursor->own[RUBY_FRAME_COPY];

	if (!runtime_read(memory, cursor->frame, frame, sizeof(*frame)))
		return ROLE_CHAIN_CUT;

	__u64 flags = runtime__pointer(memory, frame->environment), kind = flags & RUBY_KIND_MASK;
	__u64 body = 0, label;

	/* A top frame with no pc stands for a C extension that is being loaded. */
	if (kind == RUBY_KIND_DUMMY || kind == RUBY_KIND_C_BLOCK ||
	    (kind == RUBY_KIND_TOP && !frame->pc) ||
	    (kind == RUBY_KIND_C_METHOD && !layout->id_names))
		return ROLE_CHAIN_SKIP;
	if (kind < RUBY_KIND_METHOD || !(kind & 1))
		return ROLE_CHAIN_CUT;
	if (kind == RUBY_KIND_C_METHOD) {
		label = ruby__method_name(layout, cursor->globals, frame->environment, memory);
		if (label && label <= RUBY_LARGEST_NIL)
			return ROLE_CHAIN_SKIP;
	} else {
		body = runtime__pointer(memory, frame->iseq + RUBY_ISEQ_BODY);
		label = runtime__pointer(memory, body + RUBY_BODY_LABEL);
	}
	__builtin_memset(name, 0, sizeof(*name));
	name->flags = body ? RUBY_CODE_RUBY : RUBY_CODE_C;
	if (!ruby__read_function(layout, label, name, memory))
		return ROLE_CHAIN_CUT;
	if (!body)
		return ROLE_CHAIN_FRAME;
	if (!ruby__read_source(layout, runtime__pointer(memory, body + RUBY_BODY_PATH), name,
			       memory))
		return ROLE_CHAIN_CUT;
	/* Compiled code stores its pc only when it calls out. */
	if (layout->body_lines && !(cursor->has_met_jit && cursor->steps == 1))
		name->line = ruby__line(layout, body, frame->pc, memory);
	return flags & RUBY_FLAG_FINISH ? ROLE_CHAIN_OUTERMOST : ROLE_CHAIN_FRAME;
}

/* Moves to the caller, or to 0. */
ABI_INLINE enum runtime_role ruby__step(const struct ruby_layout *layout,
					struct chain_cursor *cursor, struct runtime_name *name,
					void *memory)
{
	enum runtime_role role = ruby__read_frame(layout, cursor, name, memory);

	if (role != ROLE_CHAIN_CUT)
		cursor->fallback = 0;
	cursor->frame += layout->frame_size;
	if (cursor->frame >= cursor->own[RUBY_FRAMES_END])
		cursor->frame = 0;
	return role;
}
