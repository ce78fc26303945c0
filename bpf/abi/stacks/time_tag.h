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
