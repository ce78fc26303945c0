/*
 * Code that a program has copied from its file to anonymous memory at the same address, as is done
 * to get huge pages. The file's data stay mapped after it, and are the anchor. An entry holds for
 * any process that has the same anchor, such as a child, so none goes stale.
 */
#pragma once

#include "bpf/abi/types.h"

#define MAX_MOVED_TEXTS 256

/* The key of the moved_texts map. */
struct moved_text_key {
	__u64 start, end;
};

struct moved_text {
	__u64 offset; /* of the start, in the file */
	__u64 anchor, anchor_offset;
	__u64 file_size, file_mtime_ns;
};
