/* How a probe's program finds one value. */
#pragma once

#include "bpf/abi/types.h"

/* Where a value is. That of a string is its address. */
enum probe_source {
	SOURCE_NONE,
	SOURCE_CONTEXT,	 /* at `offset` in the program's context: a register, or a field */
	SOURCE_MEMORY,	 /* at that register + index register * scale + displacement */
	SOURCE_CONSTANT, /* the displacement */
	SOURCE_ARRAY,	 /* a tracepoint's array of characters at `offset` */
	SOURCE_DYNAMIC,	 /* a tracepoint's string, which the field at `offset` locates */
	SOURCE_TGID,
	SOURCE_TID,
	SOURCE_CPU,
	SOURCE_COMM,
};

struct probe_fetch {
	__s64 displacement;
	__u16 offset, index_offset;
	__u16 array_size; /* 0 unless the source is an array */
	__u8 source;
	__u8 scale; /* 0 for no index */
	__u8 size;  /* of a number: 1, 2, 4 or 8 */
	bool is_signed;
};
