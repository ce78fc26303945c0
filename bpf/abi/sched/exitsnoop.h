#pragma once

#include "bpf/abi/events/events.h"

struct exit_event {
	struct event_head head;
	__u64 age_ns;
	__u32 parent_tgid;
	__u32 status; /* as wait() gives it */
};
