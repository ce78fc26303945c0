/*
 * The steps of a walk along an interpreter's contexts: one for each call, loop and block. They lie
 * in an array, and a sort or a callback starts another. Define runtime_read() first.
 */
#pragma once

#include "bpf/abi/runtime/perl_names.h"
#include "bpf/abi/runtime/thread_local.h"

struct perl_stack {
	__u64 arguments, contexts, outer, inner;
	__s32 last, room;
	__s32 last_call; /* a call's context above this one is half made */
};

/* In cursor->own, since BPF's own stack has no room. */
struct __attribute__((may_alias)) perl_walk {
	struct perl_stack stack;
	__u64 statement;  /* the one that the next frame is running */
	__u64 is_resting; /* between two turns of a sort, or of a function like List::Util's */
};

#define PERL_WALK(cursor) ((struct perl_walk *)(cursor)->own)
_Static_assert(sizeof(struct perl_walk) <= sizeof(((struct chain_cursor *)0)->own), "too large");

#define PERL_CONTEXT_BYTES 104
#define PERL_CONTEXT_STATEMENT 16 /* the caller's */
#define PERL_CONTEXT_RETURN 48	  /* 0 if Perl_runops_standard() returns */
#define PERL_CONTEXT_REQUIRED 64
#define PERL_CONTEXT_CODE 72

#define PERL_KIND_MASK 0xf
#define PERL_KIND_SORT 0
#define PERL_KIND_BLOCK 2
#define PERL_KIND_SUB 9
#define PERL_KIND_EVAL 11
#define PERL_KIND_DEFER 13
#define PERL_SUB_IS_REPEATED 0x10
#define PERL_SUB_IS_PATTERN 0x80 /* code in a pattern, which is part of the sub around it */
#define PERL_EVAL_IS_STRING 0x20
#define PERL_EVAL_IS_BLOCK 0x40

#define PERL_STATEMENT_HANDLER 16 /* 0 in the one that stands for all code being compiled */
#define PERL_STATEMENT_LINE 36
#define PERL_STATEMENT_FILE 48

/*
 * glibc has the values of the first 32 keys in its record of the thread. On arm64 that ends at the
 * thread pointer and has grown with time, so each size is tried.
 */
#define PERL_KEY_VALUES (ARCH_ARM64 ? 0x118 - 0x800 : 0x318)
#define PERL_KEY_PLACES (ARCH_ARM64 ? 18 : 1)

ABI_INLINE void perl__start(const struct perl_layout *layout, __u64 globals,
			    struct chain_cursor *cursor, void *memory)
{
	cursor->group = 1;
	if (layout->home == PERL_HOME_THREAD_LOCAL)
		cursor->thread = thread_local__address(&layout->current, globals,
						       cursor->thread_pointer, memory);
	if (layout->home != PERL_HOME_KEY)
		return;
	cursor->group = PERL_KEY_PLACES;
	cursor->thread = cursor->thread_pointer + PERL_KEY_VALUES +
			 16 * (runtime__pointer(memory, globals + layout->key) % 32);
}

ABI_INLINE __u64 perl__context(const struct perl_stack *stack, __s64 index)
{
	return stack->contexts + index * PERL_CONTEXT_BYTES;
}

/* Moves to the innermost context. If there is none, that is just before the first. */
ABI_INLINE bool perl__enter_stack(__u64 address, struct chain_cursor *cursor, void *memory)
{
	struct perl_stack *stack = &PERL_WALK(cursor)->stack;

	if (!runtime_read(memory, address, stack, sizeof(*stack)) || !stack->arguments ||
	    stack->last < -1 || stack->last > stack->room)
		return false;
	cursor->frame = perl__context(stack, stack->last);
	return true;
}

/* An interpreter is known by having the same arguments as its stack. */
ABI_INLINE enum chain_search perl__search(const struct perl_layout *layout,
					  struct chain_cursor *cursor, void *memory)
{
	__u64 base = cursor->globals, op;

	if (!cursor->group)
		return CHAIN_NOT_FOUND;
	cursor->group--;
	if (layout->home != PERL_HOME_GLOBALS)
		base = runtime__pointer(memory, cursor->thread + 16 * cursor->group);
	if (!perl__enter_stack(runtime__pointer(memory, base + layout->stack), cursor, memory) ||
	    PERL_WALK(cursor)->stack.arguments !=
		    runtime__pointer(memory, base + layout->arguments) ||
	    !runtime_read(memory, base + layout->op, &op, sizeof(op)))
		return CHAIN_SEARCHING;
	PERL_WALK(cursor)->is_resting = !op;
	PERL_WALK(cursor)->statement = runtime__pointer(memory, base + layout->statement);
	cursor->fallback = 0;
	return CHAIN_FOUND;
}

/* Without threads, a statement's file is a glob named "_<" and the path. */
ABI_INLINE __u64 perl__statement_path(const struct perl_layout *layout, __u64 statement,
				      void *memory)
{
	__u64 file = runtime__pointer(memory, statement + PERL_STATEMENT_FILE);

	if (layout->home != PERL_HOME_GLOBALS)
		return file;
	return runtime__pointer(memory, runtime__pointer(memory, file) + PERL_GLOB_NAME) +
	       PERL_KEY_TEXT + 2;
}

/* The name's flags are set. Code that has no file needs nothing more. */
ABI_INLINE bool perl__read_name(const struct perl_layout *layout, __u64 context, __u64 statement,
				struct runtime_name *name, void *memory)
{
	__u64 path;

	if (name->flags == PERL_CODE_EVAL)
		return true;
	if (name->flags == PERL_CODE_SUB) {
		__u64 body = perl__code_body(runtime__pointer(memory, context + PERL_CONTEXT_CODE),
					     memory);

		path = runtime__pointer(memory, body + PERL_CODE_FILE);
		if (!perl__read_sub(layout, body, name, memory))
			return false;
	} else if (name->flags == PERL_CODE_MAIN) {
		path = perl__statement_path(layout, statement, memory);
	} else {
		if (!runtime_read(memory, context + PERL_CONTEXT_REQUIRED, &path, sizeof(path)))
			return false;
		if (!path)
			return true;
		path = runtime__pointer(memory, path + PERL_VALUE_CONTENT);
	}
	return perl__read_path(path, name, memory);
}

/* What the context is for. For ROLE_CHAIN_FRAME, that is in ret_code. */
ABI_INLINE enum runtime_role perl__classify(const struct chain_cursor *cursor, __u8 type,
					    enum perl_code *ret_code)
{
	const struct perl_stack *stack = &PERL_WALK(cursor)->stack;
	bool is_resting = PERL_WALK(cursor)->is_resting && cursor->steps == 1;
	__u8 kind = type & PERL_KIND_MASK;

	/* Only the main program starts with a block. */
	*ret_code = PERL_CODE_MAIN;
	if (kind == PERL_KIND_BLOCK && cursor->frame == stack->contexts && !stack->outer)
		return ROLE_CHAIN_FRAME;
	if (kind == PERL_KIND_SORT || kind == PERL_KIND_DEFER)
		return is_resting ? ROLE_CHAIN_SKIP : ROLE_CHAIN_BOUNDARY;
	if (kind < PERL_KIND_SUB || kind > PERL_KIND_EVAL ||
	    cursor->frame > perl__context(stack, stack->last_call))
		return ROLE_CHAIN_SKIP;
	*ret_code = type & PERL_EVAL_IS_STRING ? PERL_CODE_EVAL : PERL_CODE_REQUIRE;
	if (kind == PERL_KIND_EVAL)
		return type & PERL_EVAL_IS_BLOCK ? ROLE_CHAIN_SKIP : ROLE_CHAIN_FRAME;
	*ret_code = PERL_CODE_SUB;
	if (is_resting && type & PERL_SUB_IS_REPEATED)
		return ROLE_CHAIN_SKIP;
	return type & PERL_SUB_IS_PATTERN ? ROLE_CHAIN_BOUNDARY : ROLE_CHAIN_FRAME;
}

/* A sub's context lets go of it first, and stays while it is freed: that runs destructors. */
ABI_INLINE enum runtime_role perl__pass_returning_sub(struct chain_cursor *cursor,
						      enum perl_code code, void *memory)
{
	__u64 context = cursor->frame, word;

	if (code != PERL_CODE_SUB ||
	    !runtime_read(memory, context + PERL_CONTEXT_CODE, &word, sizeof(word)) || word ||
	    !runtime_read(memory, context + PERL_CONTEXT_RETURN, &word, sizeof(word)))
		return ROLE_CHAIN_CUT;
	PERL_WALK(cursor)->statement = runtime__pointer(memory, context + PERL_CONTEXT_STATEMENT);
	return word ? ROLE_CHAIN_SKIP : ROLE_CHAIN_BOUNDARY;
}

ABI_INLINE enum runtime_role perl__read_frame(const struct perl_layout *layout,
					      struct chain_cursor *cursor, enum perl_code code,
					      struct runtime_name *name, void *memory)
{
	__u64 context = cursor->frame, statement = PERL_WALK(cursor)->statement, word;

	__builtin_memset(name, 0, sizeof(*name));
	name->flags = code;
	if (!perl__read_name(layout, context, statement, name, memory))
		return perl__pass_returning_sub(cursor, code, memory);
	word = runtime__pointer(memory, context + PERL_CONTEXT_STATEMENT);
	PERL_WALK(cursor)->statement = word;
	/* A sub's first statement may not have begun. */
	if (layout->wants_lines && name->source_size && statement != word &&
	    runtime__pointer(memory, statement + PERL_STATEMENT_HANDLER))
		name->line = runtime__pointer(memory, statement + PERL_STATEMENT_LINE);
	if (code == PERL_CODE_MAIN)
		return ROLE_CHAIN_OUTERMOST;
	if (!runtime_read(memory, context + PERL_CONTEXT_RETURN, &word, sizeof(word)))
		return ROLE_CHAIN_CUT;
	return word ? ROLE_CHAIN_FRAME : ROLE_CHAIN_OUTERMOST;
}

/* Moves to the next context, or to 0. */
ABI_INLINE enum runtime_role perl__step(const struct perl_layout *layout,
					struct chain_cursor *cursor, struct runtime_name *name,
					void *memory)
{
	const struct perl_stack *stack = &PERL_WALK(cursor)->stack;
	enum perl_code code;
	__u8 type;

	if (cursor->frame < stack->contexts) {
		__u64 outer = stack->outer;

		cursor->frame = 0;
		return !outer || perl__enter_stack(outer, cursor, memory) ? ROLE_CHAIN_SKIP
									  : ROLE_CHAIN_CUT;
	}
	if (!runtime_read(memory, cursor->frame, &type, sizeof(type)))
		return ROLE_CHAIN_CUT;

	enum runtime_role role = perl__classify(cursor, type, &code);

	/* A sub that shows no frame still holds its caller's statement. */
	if (role == ROLE_CHAIN_FRAME)
		role = perl__read_frame(layout, cursor, code, name, memory);
	else if ((type & PERL_KIND_MASK) == PERL_KIND_SUB &&
		 cursor->frame <= perl__context(stack, stack->last_call))
		PERL_WALK(cursor)->statement =
			runtime__pointer(memory, cursor->frame + PERL_CONTEXT_STATEMENT);
	cursor->frame -= PERL_CONTEXT_BYTES;
	return role;
}
