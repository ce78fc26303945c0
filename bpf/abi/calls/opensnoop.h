#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"

#define OPEN_NAME_BYTES 4096
#define OPEN_TEXT_BYTES 8192

struct opensnoop_config {
	__u32 uid_plus_one; /* 0 for any */
	/* Unless both are 0, a call needs one of the flags, or an access mode whose bit is set. */
	__u32 flags, access_modes;
	bool only_failed;
};

enum open_start {
	OPEN_AS_NAMED,
	OPEN_IN_DIRECTORY,
	OPEN_IN_UNKNOWN, /* only the last of the directory's names are known, or none */
};

struct open_event {
	struct event_head head;
	struct event_stack_ids stack;
	__u32 uid, flags, mode;
	__s32 result;
	__u32 name_size; /* 0 if it could not be read */
	__u32 text_size;
	enum open_start start;
	/* The name as it was given, then those of its directory, leaf first. Each has its NUL. */
	char text[];
};
