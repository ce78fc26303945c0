/* The runtimes' part of a walker. */
#pragma once

#include "bpf/abi/runtime/runtime.h"
#include "bpf/lib/base.bpf.h"

#define CACHED_THREADS 128

/* The verifier knows these, and passes over what lies behind one that is false. */
#define RUNTIME_IS_LOADED(runtime) (stack_config.runtimes & (0 RUNTIME_BIT(runtime)))
#define CHAINS_ARE_LOADED (stack_config.runtimes & CHAIN_RUNTIMES)
/* Before Linux 6.8 it checks a global function even if nothing calls it, so each starts with one.
 */
#define WALKER_IF(is_loaded, slot) ((is_loaded) ? walker_at(slot) : NULL)

struct interpreter {
	u64 globals; /* 0 for none */
	struct runtime_file_key key;
};

/* What a cached mapping holds. */
struct mapped_runtime {
	u64 exists;
	struct interpreter interpreter;
	u64 jit_start, jit_size; /* the addresses of code that the runtime steps */
};

struct chain_walk {
	struct interpreter met;
	u64 is_whole;
	struct runtime_file file;
	struct chain_cursor cursor;
	u64 threads[CACHED_THREADS];
	struct name_message message;
};

struct jit_walk {
	struct runtime_process_key process; /* zeroes until the walk meets a JIT's code */
	struct jit_site site;
	u32 has_frames;
	u32 needs_perf_map;
};

#define RUNTIME_CURSOR(runtime) struct runtime##_cursor runtime;

struct naming_walk {
	struct stepped_frame frame;
	u32 first_word; /* of the frame, in the stack */
	union {
		EACH_NAMING_RUNTIME(RUNTIME_CURSOR)
	};
};
