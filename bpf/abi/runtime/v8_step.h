/*
 * Finds the JavaScript function of a frame in V8's code, which is either compiled or a builtin such
 * as the interpreter. Define runtime_read() first.
 */
#pragma once

#include "bpf/abi/runtime/v8_name.h"

enum v8_slot {
	V8_SLOT_CONTEXT, /* frames of other kinds have an integer here */
	V8_SLOT_FUNCTION,
	V8_SLOT_ARGUMENT_COUNT,
	V8_SLOT_BYTECODE, /* unless the code is optimized, or a builtin's own */
};

/* With NAMING_MORE it gives a SharedFunctionInfo, if all is well. */
ABI_INLINE enum naming_step v8__find_function(const struct v8_process *process,
					      const struct stepped_frame *frame, __u64 *ret_shared,
					      void *memory)
{
	__u64 function = frame->slots[V8_SLOT_FUNCTION];

	/* Whoever asked for a perf map gets its names, which have lines. */
	if (frame->is_anonymous && process->has_perf_map)
		return NAMING_NATIVE;
	if (frame->slot_count <= V8_SLOT_FUNCTION)
		return frame->is_anonymous && frame->is_innermost ? NAMING_HIDDEN : NAMING_NATIVE;
	if (!(frame->slots[V8_SLOT_CONTEXT] & V8_TAG) ||
	    !(v8__traits(memory, function) & V8_MAP_IS_CALLABLE))
		return NAMING_NATIVE;
	*ret_shared = v8__field(memory, function, process->layout.function_shared);
	return NAMING_MORE;
}

ABI_INLINE enum naming_step v8__begin_name(const struct v8_process *process,
					   const struct stepped_frame *frame,
					   struct v8_cursor *cursor, struct runtime_name *name,
					   void *memory)
{
	__u64 shared = 0;
	enum naming_step step = v8__find_function(process, frame, &shared, memory);

	return step == NAMING_MORE ? v8__open_name(&process->layout, shared, cursor, name, memory)
				   : step;
}
