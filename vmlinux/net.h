/* Sockets, and TCP's part of them. */
#pragma once

#include "vmlinux/fs.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define RCV_SHUTDOWN 1
#define SEND_SHUTDOWN 2
#define SHUTDOWN_MASK 3
#define NET_RX_SOFTIRQ 3

#define MSG_OOB 1
#define MSG_PEEK 2
#define MSG_TRUNC 0x20
#define MSG_ERRQUEUE 0x2000

/* Bits of skc_flags. */
enum {
	SOCK_DEAD,
	SOCK_DONE,
};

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
	unsigned long skc_flags;
	struct {
		struct net *net;
	} RELOCATED skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
} RELOCATED;

struct sk_buff_head {
	struct sk_buff *next, *prev;
	__u32 qlen;
} RELOCATED;

struct sock {
	struct sock_common __sk_common;
	struct socket *sk_socket;
	struct sk_buff_head sk_receive_queue;
	struct pid *sk_peer_pid;
	u32 sk_max_ack_backlog;
	u16 sk_type, sk_protocol;
	u8 sk_shutdown;
} RELOCATED;

struct socket {
	struct file *file;
	struct sock *sk;
} RELOCATED;

struct unix_address {
	struct {
		struct {
			int counter;
		} RELOCATED refs;
	} RELOCATED refcnt;
	int len;
} RELOCATED;

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
} RELOCATED;

struct inet_sock {
	__be16 inet_sport;
} RELOCATED;

struct request_sock_queue {
	struct request_sock *rskq_accept_head;
} RELOCATED;

struct inet_connection_sock {
	struct request_sock_queue icsk_accept_queue;
	const void *icsk_ulp_ops;
	struct {
		__u32 lrcvtime;
	} RELOCATED icsk_ack;
	__u8 icsk_ca_state : 5;
	__u8 icsk_pending;
} RELOCATED;

struct tcp_sock {
	u32 snd_una, snd_nxt, write_seq;
	u32 rcv_nxt, copied_seq;
	u32 snd_wl1, lsndtime, rcv_tstamp;
	u32 data_segs_in, data_segs_out;
} RELOCATED;

struct request_sock_ops {
	int family;
} RELOCATED;

struct request_sock {
	struct sock_common __req_common;
	const struct request_sock_ops *rsk_ops;
	struct request_sock *dl_next;
	struct sock *sk;
} RELOCATED;

struct tcp_request_sock {
	u32 snt_isn;
} RELOCATED;

struct sk_buff {
	struct sk_buff *next;
	struct sock *sk;
	unsigned int len;
	char cb[48];
} RELOCATED;

struct tcp_skb_cb {
	__u32 seq, end_seq;
	u16 tcp_gso_segs;
} RELOCATED;
