/* Which end of a TCP connection a socket is, whether or not its handshake was seen. */
#pragma once

#include "vmlinux/net.h"

#include "bpf/lib/base.bpf.h"

struct ipv6_pinfo___arrival {
	int mcast_oif;
} RELOCATED;

struct inet_sock___arrival {
	struct ipv6_pinfo___arrival *pinet6;
	int mc_index;
} RELOCATED;

/*
 * An accepted socket inherits its listener's backlog, but that may be 0, as a client's is. It also
 * keeps the interface of its handshake in a multicast setting, which no call can change on a
 * stream.
 */
static __always_inline bool tcp_was_accepted(const struct sock *sk)
{
	const struct inet_sock___arrival *inet = (const void *)sk;

	if (BPF_CORE_READ(sk, sk_max_ack_backlog) || BPF_CORE_READ(inet, mc_index))
		return true;

	const struct ipv6_pinfo___arrival *ipv6 =
		bpf_core_field_exists(inet->pinet6) ? BPF_CORE_READ(inet, pinet6) : NULL;

	return ipv6 && BPF_CORE_READ(ipv6, mcast_oif);
}
