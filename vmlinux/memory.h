/* Slab caches and page faults. A "___suffix" type adds members to one declared elsewhere. */
#pragma once

#include "vmlinux/types.h"

#define MIGRATE_MOVABLE 1
#define GFP_ZERO 0x100

struct kmem_cache {
	unsigned int size;
} RELOCATED;

struct task_struct___faults {
	unsigned long min_flt, maj_flt;
} RELOCATED;

struct bpf_perf_event_data {
	u64 addr;
} RELOCATED;
