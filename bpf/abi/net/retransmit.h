#pragma once

#include "bpf/abi/net/socket_owner.h"

#define MAX_FLOW_PORTS 16
#define MAX_FLOW_PREFIXES 16
#define RETRANSMIT_MAX_FRAMES 64

/* In network order. An IPv4 address is mapped: ::ffff:192.0.2.1. */
struct ip_address {
	__u32 words[4];
};

struct flow {
	struct ip_address local, remote;
	__u16 local_port, remote_port;
	__u32 netns; /* its inode */
};

struct ip_prefix {
	struct ip_address address, mask;
};

/* A flow must pass every test that is given. Either end may match a port or a prefix. */
struct flow_filter {
	__u32 netns;
	__u32 ip_version;
	__u32 port_count, prefix_count;
	__u16 ports[MAX_FLOW_PORTS];
	struct ip_prefix prefixes[MAX_FLOW_PREFIXES];
};

enum retransmit_kind {
	RETRANSMIT_TIMEOUT,
	RETRANSMIT_FAST,
	RETRANSMIT_PROBE,
	RETRANSMIT_SYN,
	RETRANSMIT_SYNACK,
	RETRANSMIT_KINDS,
};

struct retransmit_config {
	struct flow_filter flows;
	__u32 checked_netns; /* whose failed segments are added up, wanted or not */
	bool only_targets;   /* leave out sockets whose owner is not a target */
	bool count;	     /* add up by flow, and send no events */
	bool by_port;	     /* with count: a flow has nothing but its server's port */
	bool stacks;
	bool has_error_argument;
};

struct retransmit_event {
	__u64 time_ns;
	struct flow flow;
	struct socket_id socket;
	struct socket_owner owner;
	__u32 sequence;
	__u16 segments; /* 0 for a loss probe that carries new data */
	__u8 state;
	__u8 kind;
	__u32 failed; /* how many of the segments never left this host */
	__u32 frame_count;
	__u64 frames[]; /* leaf first */
};

struct retransmit_totals {
	__u64 events;
	__u64 segments[RETRANSMIT_KINDS];
	__u64 failed;
};

struct retransmit_flow_key {
	struct flow flow;
	struct socket_id socket;
};

struct retransmit_flow_value {
	struct retransmit_totals totals;
	struct socket_owner owner;
	__u64 last_ns;
	__u64 state;
};

static inline bool ip_address__is_v4(const struct ip_address *address)
{
	return !address->words[0] && !address->words[1] &&
	       address->words[2] == __builtin_bswap32(0xffff);
}
