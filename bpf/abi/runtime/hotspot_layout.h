/* What a HotSpot JVM says of its own structures, and where one process keeps its code. */
#pragma once

#include "bpf/abi/types.h"

/* Offsets of fields. In release 8, and from 23 on, many addresses in a blob are offsets from it. */
struct hotspot_layout {
	__u32 release;
	__u32 block_used, block_size;
	__u32 blob_name, blob_size, blob_frame_words, blob_code;
	__u32 nmethod_method, nmethod_id, nmethod_entry;
	__u32 nmethod_pcs, nmethod_pcs_end, nmethod_scopes, nmethod_metadata;
	__u32 nmethod_immutable, blob_mutable;
	__u32 pc_size, pc_offset, pc_scope;
	__u32 method_const, const_pool, const_name;
	__u32 pool_holder, pool_size, class_name;
	__u32 symbol_length, symbol_hash, symbol_body;
	__u32 const_size, const_words, const_flags, const_code_size;
	__u32 source_file; /* in the constant pool, and before release 15 in the class */
};

#define HOTSPOT_OFFSETS_RELEASE 23
#define HOTSPOT_MAX_HEAPS 3
#define HOTSPOT_MAX_EDGES 16

struct hotspot_range {
	__u64 start, end;
};

struct hotspot_heap {
	struct hotspot_range code;
	__u64 segment_map;
	__u64 segment_shift;
};

/* A way into or out of an interpreted method, along which the frame pointer is the caller's. */
struct hotspot_edge {
	struct hotspot_range code;
	__u64 pivot; /* the instruction that moves the return address */
	__u64 is_entry;
};

/* How to find the frames that a virtual thread has left in the heap. All zeroes if it has none. */
struct hotspot_chunks {
	__u64 barrier; /* what the last frame that has come back returns to */
	__u64 reference_base;
	__u32 reference_shift, is_compressed;
	__u32 continuation_tail;
	__u32 parent, top, stack;
	__u32 bottom, arguments; /* if there is a second, it is taken from the first */
	__u32 thread_entry; /* where the carrier's record points to the frame that it came in by */
	struct hotspot_range stubs; /* the code that brings frames back */
};

struct hotspot_process {
	struct hotspot_layout layout;
	struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
	struct hotspot_range code, interpreter;
	struct hotspot_range archive; /* the classes that are mapped from a file, if any */
	struct hotspot_edge edges[HOTSPOT_MAX_EDGES];
	__u64 call_stub_return; /* where Java code returns to the native code that called it */
	__u64 wants_lines;
	struct hotspot_chunks chunks;
};
