/* The memory that has been allocated and not freed, which bpf/lib/leak keeps. */
#pragma once

#include "bpf/abi/types.h"

/* Of a block whose stack found no room. No stack has this id. */
#define BLOCK_STACK_LOST 1
/* Allocations and frees that cost about a tenth of a CPU. */
#define BUDGET_CALLS_PER_S 18000
/* The over_budget_ns of a run that places no probe. */
#define NEVER_PROBED 1

enum block_kind {
	BLOCK_HEAP,
	BLOCK_MAPPING, /* kept in user space, since a part of one can be unmapped */
	BLOCK_KERNEL_PAGES,
	BLOCK_RESIDENT, /* pages that a fault brought in; its key is their address plus one */
};

struct block_key {
	__u64 address_space; /* 0 for the kernel's */
	__u64 address;
};

struct block {
	__u64 size, born_ns, stack;
	__u32 weight; /* how many blocks it stands for, when they are sampled */
	__u32 kind;
};

/* By address space. Blocks whose owner is not listed are void. */
struct block_owner {
	__u64 service, ended_ns, tgid;
	char comm[COMM_SIZE];
};

/* The tag of a probe's site: what its function does with which arguments. */
enum allocator_site {
	CALL_MALLOC,
	CALL_CALLOC,
	CALL_REALLOC,
	CALL_MEMALIGN,
	CALL_POSIX_MEMALIGN,
	CALL_FREE,
	EXIT_RETURN,
	EXIT_JUMP, /* to a function such as memset, which returns its first argument */
};

enum block_event_kind {
	BLOCK_ALLOCATED, /* these two are for --trace */
	BLOCK_FREED,
	BLOCK_MAPPED, /* the old range is gone; the block, unless its size is 0, is new */
	BLOCK_REMAPPED,
};

struct block_event {
	__u64 kind;
	struct block_key key;
	struct block block;
	__u64 old_address, old_size;
};

struct block_config {
	__u64 min_size, max_size;
	__u64 overdraft_ns; /* of the budget */
	__u32 sample_every;
	__u32 page_size;
	bool has_budget;
	bool traces;
};

struct block_state {
	__u64 over_budget_ns; /* since when resident pages are followed in place of calls */
	__u64 spent_until_ns; /* when the calls so far will be within the budget */
	__u64 untracked;      /* allocations that found no room */
	__u64 lost_events;
	__u64 ended_owners;
};
