/* A sample's CPU and its time since the start of the run, packed into a record's tag. */
#pragma once

#include "bpf/abi/types.h"

#define TIME_TAG_SLOT_NS 20000000ULL
#define TIME_TAG_CPU_BITS 16

#define TIME_TAG(slot, cpu) ((__u64)(slot) << TIME_TAG_CPU_BITS | (cpu))
#define TIME_TAG_SLOT(tag) ((tag) >> TIME_TAG_CPU_BITS)
#define TIME_TAG_CPU(tag) ((tag) & ((1U << TIME_TAG_CPU_BITS) - 1))

/* Slots count from 1, so that a record with no tag, such as "[lost]", has no time. */
#define TIME_TAG_FIRST_SLOT 1

/*
 * A wait has no CPU. One that lies within a slot is added up with others there. One that does not
 * has its end, in microseconds, in place of the slot, and its weight tells where it began.
 */
#define TIME_TAG_WAIT_IN_SLOT 0xffff
#define TIME_TAG_WAIT_UNTIL 0xfffe
#define TIME_TAG_WAIT_UNTIL_END TIME_TAG(1ULL << 46, TIME_TAG_WAIT_UNTIL)

static inline __u64 time_tag__of_wait(__u64 end_ns, __u64 length_ns)
{
	if (end_ns % TIME_TAG_SLOT_NS < length_ns)
		return TIME_TAG(1 + end_ns / 1000, TIME_TAG_WAIT_UNTIL);
	return TIME_TAG(TIME_TAG_FIRST_SLOT + end_ns / TIME_TAG_SLOT_NS, TIME_TAG_WAIT_IN_SLOT);
}
