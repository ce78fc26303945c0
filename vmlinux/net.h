/* Sockets, and TCP's part of them. */
#pragma once

#include "vmlinux/fs.h"

#define AF_INET 2
#define IPPROTO_TCP 6
#define SHUTDOWN_MASK 3
#define NET_RX_SOFTIRQ 3

enum {
	TCP_ESTABLISHED = 1,
	TCP_SYN_SENT = 2,
	TCP_SYN_RECV = 3,
	TCP_FIN_WAIT1 = 4,
	TCP_CLOSE = 7,
	TCP_CLOSE_WAIT = 8,
	TCP_LAST_ACK = 9,
	TCP_LISTEN = 10,
};

enum {
	TCP_CA_Recovery = 3,
	TCP_CA_Loss = 4,
};

#define ICSK_TIME_LOSS_PROBE 5

struct net {
	struct ns_common ns;
} RELOCATED;

struct in6_addr {
	__u8 bytes[16];
};

struct sock_common {
	__be32 skc_daddr, skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	struct {
		struct net *net;
	} RELOCATED skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
} RELOCATED;

struct sock {
	struct sock_common __sk_common;
	struct socket *sk_socket;
	u16 sk_protocol;
	u8 sk_shutdown;
} RELOCATED;

struct socket {
	struct file *file;
	struct sock *sk;
} RELOCATED;

struct inet_connection_sock {
	__u8 icsk_ca_state : 5;
	__u8 icsk_pending;
} RELOCATED;

struct tcp_sock {
	u32 snd_una, snd_nxt;
} RELOCATED;

struct request_sock_ops {
	int family;
} RELOCATED;

struct request_sock {
	struct sock_common __req_common;
	const struct request_sock_ops *rsk_ops;
} RELOCATED;

struct tcp_request_sock {
	u32 snt_isn;
} RELOCATED;

struct sk_buff {
	char cb[48];
} RELOCATED;

struct tcp_skb_cb {
	__u32 seq, end_seq;
	u16 tcp_gso_segs;
} RELOCATED;
