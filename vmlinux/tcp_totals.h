/* What a TCP socket has added up. A "___suffix" type has more of another's fields. */
#pragma once

#include "vmlinux/net.h"

enum {
	TCP_FIN_WAIT2 = 5,
	TCP_CLOSING = 11,
};

struct sock___error {
	int sk_err;
} RELOCATED;

struct tcp_sock___totals {
	u64 bytes_sent, bytes_retrans, bytes_acked, bytes_received;
	u32 snd_una, snd_nxt;
	u32 srtt_us; /* in eighths */
	u32 total_retrans;
} RELOCATED;
