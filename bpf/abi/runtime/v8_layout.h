/* What a build of V8 says of its objects, in its `v8dbg_` variables. */
#pragma once

#include "bpf/abi/types.h"

/* Offsets of fields, indexes in arrays, and types of objects. */
struct v8_layout {
	__u32 function_shared;
	__u32 shared_name, shared_script, script_name;
	__u32 scope_local_count_index, scope_locals_index;
	__u32 shared_type, scope_type, script_type;
};

/* The same for optimized code, of which only user space reads the inlined calls. */
struct v8_code_layout {
	__u32 release; /* 100 times V8's major number, plus its minor */
	__u32 code_type;
	__u32 stream_type;    /* 0 while the instructions were a part of the code object */
	__u32 wrapper_type;   /* 0 if a function is referred to without one */
	__u32 header_size;    /* before the instructions */
	__u32 deoptimization; /* the table of places comes next */
	__u32 literals_index, inlinings_index;
};

struct v8_process {
	struct v8_layout layout;
	struct v8_code_layout code;
	__u32 has_perf_map;
};

/* A name on its way out of the heap. A string is a tree, whose leaves hold the characters. */
struct v8_cursor {
	__u64 root,
		root_index; /* a string that has all that is left, and where that starts in it */
	__u64 node, index;  /* the same, on the way down to a leaf */
	__u64 left;	    /* characters */
	__u64 source;	    /* the string to copy next, or 0 */
	__u64 is_source;
};
