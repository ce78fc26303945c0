/* How a probe's program finds one value. */
#pragma once

#include "bpf/abi/types.h"

/* Where a value is. That of a string is its address. */
enum probe_source {
	SOURCE_NONE,
	SOURCE_CONTEXT,	 /* at `offset` in the program's context: a register, or a field */
	SOURCE_MEMORY,	 /* at that register + index register * scale + displacement */
	SOURCE_ADDRESS,	 /* that sum itself */
	SOURCE_CONSTANT, /* the displacement */
	SOURCE_UNREADABLE,
	SOURCE_ARRAY,	/* a tracepoint's array of characters at `offset` */
	SOURCE_DYNAMIC, /* a tracepoint's string, which the field at `offset` locates */
	SOURCE_TGID,
	SOURCE_TID,
	SOURCE_CPU,
	SOURCE_COMM,
};

struct probe_fetch {
	__s64 displacement;
	__s64 float_operand; /* the probe_float_rank() that a test compares a float with */
	__u16 offset, index_offset;
	__u16 array_size; /* 0 unless the source is an array */
	__u8 source;
	__u8 scale; /* 0 for no index */
	__u8 size;  /* of a number: 1, 2, 4 or 8 */
	bool is_signed, is_float;
	bool lacks_base;			 /* the sum has no register at `offset` */
	bool is_thread_local;			 /* the sum has the thread pointer too */
	bool has_narrow_index, has_signed_index; /* it is 32 bits wide */
};

/* A float of 4 bytes comes with these bits above it. As a double it would be a NaN. */
#define PROBE_NARROW_FLOAT 0xffffffff00000000ULL

/* An integer that sorts as the float of that size does. NaNs lie beyond the infinities. */
static inline __s64 probe_float_rank(__u64 bits, __u8 size)
{
	__s64 aligned = (__s64)(bits << ((64 - 8 * size) & 63)), sign = aligned >> 63;

	return ((__s64)((__u64)aligned << 1 >> 1) ^ sign) - sign;
}
