/* One wait, as an event. */
#pragma once

#include "bpf/abi/events/events.h"

struct slow_wait {
	struct event_head head; /* its time is the wait's end, or the recording's */
	__u64 duration_ns;	/* within the recording */
	__u64 kernel_stack, user_stack;
	__u32 kernel_tid;
	__u32 state_letter; /* WAIT_STATE_*, or 0 */
	bool began_before, is_open, lacks_stack;
};
