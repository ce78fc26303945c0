/* A TCP socket's two ends. */
#pragma once

#include "vmlinux/net.h"

#include "bpf/abi/net/retransmit.h"
#include "bpf/lib/base.bpf.h"

#include <bpf/bpf_endian.h>

/* The flow must start as zeroes. */
static __always_inline void read_flow(const struct sock_common *ends, int family,
				      const struct sock *sk, struct flow *flow)
{
	if (family == AF_INET) {
		flow->local.words[2] = flow->remote.words[2] = bpf_htonl(0xffff);
		flow->local.words[3] = BPF_CORE_READ(ends, skc_rcv_saddr);
		flow->remote.words[3] = BPF_CORE_READ(ends, skc_daddr);
	} else if (bpf_core_field_exists(ends->skc_v6_daddr)) {
		bpf_core_read(&flow->local, sizeof(flow->local), &ends->skc_v6_rcv_saddr);
		bpf_core_read(&flow->remote, sizeof(flow->remote), &ends->skc_v6_daddr);
	}
	flow->local_port = BPF_CORE_READ(ends, skc_num);
	flow->remote_port = bpf_ntohs(BPF_CORE_READ(ends, skc_dport));
	flow->netns = BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
}
