/* Where one build of CPython keeps the fields that lead from _PyRuntime to a frame's name. */
#pragma once

#include "bpf/abi/types.h"

/* How a release shows where one call of the evaluation loop began. */
enum cpython_entry {
	CPYTHON_ENTRY_ALWAYS, /* each frame has a call of its own */
	CPYTHON_ENTRY_FLAG,   /* frame_entry is set in the call's first frame */
	CPYTHON_ENTRY_SHIM,   /* a frame with no code comes first, and frame_entry is its owner */
};

struct cpython_layout {
	__u32 runtime_interpreters;
	__u32 interpreter_next, interpreter_threads;
	__u32 thread_next, thread_id, thread_frame;
	__u32 has_cframe; /* thread_frame leads to a record on the C stack, and that to the frame */
	__u32 cframe_frame, cframe_previous;
	__u32 frame_previous, frame_code, frame_entry;
	__u32 entry; /* enum cpython_entry */
	__u32 code_name, code_file;
	__u32 ascii_size, compact_size; /* of the heads that a string's characters follow */
	__u32 minor, wants_lines;
	/* A frame has an index into the bytecode, or from 3.11 on a pointer into code_bytecode. */
	__u32 frame_instruction, code_bytecode;
	__u32 code_first_line, code_lines;
};
