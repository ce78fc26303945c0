#pragma once

#include "bpf/abi/events/event_stack.h"
#include "bpf/abi/events/events.h"
#include "bpf/abi/net/retransmit.h"

struct tcplife_config {
	struct flow_filter flows;
	struct flow_filter local, remote; /* of these, only the ports count */
	bool only_targets;
};

enum tcp_ending {
	ENDING_CLOSED,
	ENDING_PEER_CLOSED,
	ENDING_ABORTED,
	ENDING_ERROR,
	ENDING_UNDER_WAY, /* a target had closed it when the run ended */
};

/* The head's time is that of the end, and its task is the owner: zeroes if there is none. */
struct tcp_life {
	struct event_head head;
	struct event_stack_ids stack;
	struct flow flow;
	__u64 duration_ns, connect_ns, round_trip_ns; /* 0 if unknown */
	__u64 sent_bytes, received_bytes;
	__u32 retransmits;
	__s32 result; /* the socket's error, negated */
	enum tcp_ending ending;
	bool is_accepted;
};
