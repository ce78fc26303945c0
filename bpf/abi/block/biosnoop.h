#pragma once

#include "bpf/abi/block/block.h"
#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"

struct biosnoop_config {
	__u64 min_ns;
	bool finds_pattern;
};

enum io_pattern {
	PATTERN_UNKNOWN,
	PATTERN_SEQUENTIAL,
	PATTERN_RANDOM,
};

/* The head's time is that of the end, and its task is the submitter. */
struct io_event {
	struct event_head head;
	struct event_stack_ids stack;
	__u64 duration_ns;
	__u64 queued_ns; /* 0 if unknown */
	__u64 sector;
	__u32 bytes, flags;
	char disk[DISK_NAME_SIZE];
	enum io_pattern pattern;
	bool has_failed;
};
