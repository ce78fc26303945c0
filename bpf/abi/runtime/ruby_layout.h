/* What differs between builds of Ruby, on the way from a thread to its frames' names. */
#pragma once

#include "bpf/abi/runtime/thread_local_place.h"

struct ruby_layout {
	struct thread_local_place locals; /* one of which points to the execution context */
	__s32 id_names;			  /* from the globals to the array of IDs' names, or 0 */
	__u32 thread_context;
	__u32 frame_size;
	__u32 has_short_strings; /* whose length is among their flags */
	__u32 body_lines;	 /* 0 if lines are not wanted */
};

/* A name's flags. */
enum ruby_code {
	RUBY_CODE_RUBY,
	RUBY_CODE_C,
};

/* Where the interpreter's own code is, to which YJIT's returns. */
struct ruby_process {
	__u64 code_start, code_size;
};
