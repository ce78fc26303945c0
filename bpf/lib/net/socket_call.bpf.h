/* The read or write at hand, and the parsers, which work in it. */
#pragma once

#include "bpf/abi/net/protocols/protocol.h"
#include "bpf/lib/net/payload.bpf.h"

struct socket_call {
	struct protocol_call parser;
	struct payload payload;
	struct pt_regs regs;
	u64 sk, now_ns;
	u32 position; /* of its first byte, if they are inbound */
	u32 size;
	u32 forgotten;
	bool is_inbound, is_target;
	bool is_taken; /* programs can be preempted, on some kernels */
};

DEFINE_MAP(request_calls, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct socket_call, 1, 0);

static __always_inline struct socket_call *socket_call(void)
{
	return array_at(&request_calls, 0);
}

static __always_inline struct protocol_call *protocol_call(void)
{
	return (struct protocol_call *)socket_call();
}

#include "bpf/abi/net/protocols/parse.h"
