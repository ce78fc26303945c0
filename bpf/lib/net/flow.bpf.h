/* A TCP socket's two ends, and the user's choice of them. */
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

static __always_inline bool prefix_has(const volatile struct ip_prefix *prefix,
				       const struct ip_address *address)
{
	u32 difference = 0;

	for (int i = 0; i < 4; i++)
		difference |=
			(address->words[i] & prefix->mask.words[i]) ^ prefix->address.words[i];
	return !difference;
}

static __always_inline bool flow_passes(const volatile struct flow_filter *filter,
					const struct flow *flow)
{
	bool has_port = !filter->port_count, has_address = !filter->prefix_count;

	if (filter->netns && flow->netns != filter->netns)
		return false;
	if (filter->ip_version && ip_address__is_v4(&flow->remote) != (filter->ip_version == 4))
		return false;
	for (u32 i = 0; i < MAX_FLOW_PORTS && i < filter->port_count && !has_port; i++)
		has_port = flow->local_port == filter->ports[i] ||
			   flow->remote_port == filter->ports[i];
	if (!has_port)
		return false;
	for (u32 i = 0; i < MAX_FLOW_PREFIXES && i < filter->prefix_count && !has_address; i++)
		has_address = prefix_has(&filter->prefixes[i], &flow->local) ||
			      prefix_has(&filter->prefixes[i], &flow->remote);
	return has_address;
}
