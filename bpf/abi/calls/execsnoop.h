#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"

#define EXEC_TEXT_BYTES (15 << 10)

struct execsnoop_config {
	__u32 uid_plus_one, parent_tgid; /* 0 for any */
};

struct exec_event {
	struct event_head head;
	struct event_stack_ids stack;
	char parent_comm[COMM_SIZE];
	__u32 parent_tgid, uid, cpu;
	__s32 result;
	__u32 text_size;
	bool is_cut;
	bool is_script; /* the arguments are its interpreter's */
	/* The path and then the arguments, each with its NUL unless it is cut short. */
	char text[];
};
