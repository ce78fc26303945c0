/* What differs between builds of PHP, and between its processes. */
#pragma once

#include "bpf/abi/types.h"

struct php_layout {
	__u32 globals_frame;
	__u32 function_opcode_count, function_file;
	__u32 generator_frame;
	__u32 wants_lines;
};

#define PHP_LOOP_CALLERS 3

struct php_range {
	__u64 start, size;
};

/* The JIT's code has no frame of its own: it runs in that of execute_ex(), the loop. */
struct php_process {
	struct php_range code;
	__u64 loop_pc;		 /* where the loop's frame is complete */
	__s32 return_offset;	 /* of its return address, from the stack pointer there */
	__u32 has_frame_pointer; /* the offset is from that instead */
	struct php_range callers[PHP_LOOP_CALLERS];
};
