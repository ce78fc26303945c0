/* The steps of a walk along PHP's frames. A build that is not thread-safe has one chain. */
#pragma once

#include "bpf/abi/runtime/name_copy.h"
#include "bpf/abi/runtime/pointer.h"

#define PHP_TYPE_MASK 0xf
#define PHP_TYPE_STRING 6
#define PHP_TYPE_OBJECT 8
#define PHP_CALL_TOP (1U << 17) /* the frame was called from C */
#define PHP_BUILT_IN 1
#define PHP_FRAME_CALL 24
#define PHP_CLASS_NAME 8
#define PHP_OPCODE_BYTES 32
#define PHP_OPCODE_LINE 24
/* From a generator's frame pointer to the generator that it waits for. */
#define PHP_GENERATOR_DELEGATE 96
#define PHP_MAX_DELEGATORS 24

/* In a cursor's own words. */
enum {
	PHP_LAST_FRAME,
	PHP_OUTER_GENERATOR, /* 0 unless the frame is one that waits in `yield from` */
	PHP_RESUMER,	     /* the frame that follows that generator's */
};

/* The middle of a zend_execute_data. */
struct php_call {
	__u64 function, object;
	__u32 info, argument_count;
	__u64 previous;
};

struct php_function {
	__u8 type;
	__u64 name, class;
};

struct php_string {
	__u32 references, type;
	__u64 hash, size;
};

ABI_INLINE void php__start(const struct php_layout *layout, __u64 globals,
			   struct chain_cursor *cursor, void *memory)
{
}

ABI_INLINE enum chain_search php__search(const struct php_layout *layout,
					 struct chain_cursor *cursor, void *memory)
{
	cursor->fallback = cursor->own[PHP_LAST_FRAME] = cursor->own[PHP_OUTER_GENERATOR] = 0;
	if (!runtime_read(memory, cursor->globals + layout->globals_frame, &cursor->frame,
			  sizeof(cursor->frame)))
		return CHAIN_NOT_FOUND;
	return cursor->frame ? CHAIN_FOUND : CHAIN_NOT_FOUND;
}

/* The size of a string, whose text follows its head. Too large for a name if it is none. */
ABI_INLINE __u64 php__size(void *memory, __u64 address)
{
	struct php_string string;

	if (!runtime_read(memory, address, &string, sizeof(string)) ||
	    (string.type & PHP_TYPE_MASK) != PHP_TYPE_STRING)
		return ~0ULL;
	return string.size;
}

#define PHP_READ_STRING(part, name, string, memory)                                                \
	({                                                                                         \
		__u64 string_ = (string);                                                          \
		runtime_name__read_##part(name, string_ + sizeof(struct php_string),               \
					  php__size(memory, string_), memory);                     \
	})

/*
 * The running frame has its position in a register, and stores it only before a call. Compiled
 * code keeps neither up to date. A frame that waits has moved past its `yield from`.
 */
ABI_INLINE __u32 php__line(const struct php_layout *layout, const struct chain_cursor *cursor,
			   __u64 function, void *memory)
{
	__u64 count_address = function + layout->function_opcode_count;
	__u64 size = (__u64)(__u32)runtime__pointer(memory, count_address) * PHP_OPCODE_BYTES;
	/* The array is the next field. */
	__u64 opcodes = runtime__pointer(memory, (count_address + 8) & ~7ULL);
	__u64 opcode = runtime__pointer(memory, cursor->frame);

	if (cursor->own[PHP_OUTER_GENERATOR])
		opcode -= PHP_OPCODE_BYTES;
	if (cursor->steps == 1 && cursor->has_met_jit)
		return 0;
	if (cursor->steps == 1 && cursor->pinned - opcodes < size &&
	    !((cursor->pinned - opcodes) % PHP_OPCODE_BYTES))
		opcode = cursor->pinned;
	return opcode - opcodes < size ? (__u32)runtime__pointer(memory, opcode + PHP_OPCODE_LINE)
				       : 0;
}

/*
 * Generators that wait in `yield from` are not in the chain, but link from the outermost inwards.
 * Moves to the one that waits for the last frame, or on from the outermost.
 */
ABI_INLINE bool php__find_delegator(const struct php_layout *layout, struct chain_cursor *cursor,
				    void *memory)
{
	__u64 generator = cursor->own[PHP_OUTER_GENERATOR];

	cursor->frame = cursor->own[PHP_RESUMER];
	for (int i = 0; i <= PHP_MAX_DELEGATORS; i++) {
		__u64 frame = runtime__pointer(memory, generator + layout->generator_frame);

		if (!frame)
			return false;
		if (frame == cursor->own[PHP_LAST_FRAME]) {
			if (generator == cursor->own[PHP_OUTER_GENERATOR])
				cursor->own[PHP_OUTER_GENERATOR] = 0;
			return true;
		}
		cursor->frame = frame;
		generator = runtime__pointer(memory, generator + layout->generator_frame +
							     PHP_GENERATOR_DELEGATE);
	}
	return false;
}

ABI_INLINE enum runtime_role php__read_frame(const struct php_layout *layout,
					     const struct chain_cursor *cursor, __u64 address,
					     struct runtime_name *name, void *memory)
{
	struct php_function function;

	if (!runtime_read(memory, address, &function, sizeof(function)))
		return ROLE_CHAIN_CUT;
	if (function.type == PHP_BUILT_IN && !function.name)
		return ROLE_CHAIN_SKIP;
	__builtin_memset(name, 0, sizeof(*name));
	if (function.name && !PHP_READ_STRING(function, name, function.name, memory))
		return ROLE_CHAIN_CUT;
	/* A file that a method includes has its class too. */
	if (function.name && function.class &&
	    !PHP_READ_STRING(scope, name, runtime__pointer(memory, function.class + PHP_CLASS_NAME),
			     memory))
		return ROLE_CHAIN_CUT;
	if (function.type == PHP_BUILT_IN)
		return ROLE_CHAIN_FRAME;
	if (!PHP_READ_STRING(source, name,
			     runtime__pointer(memory, address + layout->function_file), memory))
		return ROLE_CHAIN_CUT;
	if (layout->wants_lines)
		name->line = php__line(layout, cursor, address, memory);
	return ROLE_CHAIN_OUTERMOST;
}

/* Moves to the caller, or to 0. A built-in function goes with the frame that called it. */
ABI_INLINE enum runtime_role php__step(const struct php_layout *layout, struct chain_cursor *cursor,
				       struct runtime_name *name, void *memory)
{
	enum runtime_role role = ROLE_CHAIN_SKIP;
	struct php_call call;

	if (!runtime_read(memory, cursor->frame + PHP_FRAME_CALL, &call, sizeof(call)))
		return ROLE_CHAIN_CUT;
	if (call.function) {
		role = php__read_frame(layout, cursor, call.function, name, memory);
		if (role == ROLE_CHAIN_OUTERMOST &&
		    (!(call.info & PHP_CALL_TOP) || cursor->own[PHP_OUTER_GENERATOR]))
			role = ROLE_CHAIN_FRAME;
		/* A fiber begins with a nameless function. What resumed it is on another stack. */
		if (role == ROLE_CHAIN_SKIP && cursor->steps > 1)
			call.previous = 0;
		cursor->own[PHP_LAST_FRAME] = cursor->frame;
	} else if ((call.info & PHP_TYPE_MASK) == PHP_TYPE_OBJECT) {
		cursor->own[PHP_OUTER_GENERATOR] = call.object;
		cursor->own[PHP_RESUMER] = call.previous;
	}
	cursor->frame = call.previous;
	if (cursor->own[PHP_OUTER_GENERATOR] && !php__find_delegator(layout, cursor, memory))
		return ROLE_CHAIN_CUT;
	return role;
}
