/* Requests from before the trace. Their bytes are gone, but TCP shows who spoke last, and when. */
#pragma once

#include "bpf/lib/net/connections.bpf.h"

/* A head and a body. More, with never a word back, may be a stream that flows one way. */
#define MAX_FIRST_SEGMENTS 2
/* Longer than an acknowledgement is delayed, and shorter than the wait for a keep-alive probe. */
#define PROMPT_ACK_NS 900000000ULL

/* How many jiffies the last data in came after the last data out. */
static __always_inline s32 tcp_input_lead(u64 sk)
{
	return INET_FIELD(sk, icsk_ack.lrcvtime) - TCP_FIELD(sk, lsndtime);
}

/* Within a jiffy, the order shows in whether the latest segment had data, and acknowledged all. */
static __always_inline bool tcp_ends_with_input(u64 sk)
{
	return TCP_FIELD(sk, snd_una) == TCP_FIELD(sk, write_seq) &&
	       (s32)(tcp_arrived(sk) - TCP_FIELD(sk, snd_wl1)) > 0;
}

static __always_inline bool tcp_peer_spoke_last(u64 sk)
{
	s32 lead = tcp_input_lead(sk);

	if (!TCP_FIELD(sk, data_segs_in))
		return false;
	return !TCP_FIELD(sk, data_segs_out) || lead > 0 || (!lead && tcp_ends_with_input(sk));
}

static __always_inline bool tcp_spoke_last(u64 sk)
{
	s32 lead = tcp_input_lead(sk);
	s64 ack_delay = (s32)(TCP_FIELD(sk, rcv_tstamp) - TCP_FIELD(sk, lsndtime));

	if (!TCP_FIELD(sk, data_segs_out))
		return false;
	if (!TCP_FIELD(sk, data_segs_in) || lead < 0)
		return true;
	/* The answer to a keep-alive probe is a segment with no data too. */
	return !lead && !tcp_ends_with_input(sk) &&
	       ack_delay * (s64)request_config.jiffy_ns < (s64)PROMPT_ACK_NS;
}

/*
 * Once the server has spoken, the client's last word may need no reply: a window update, a pong,
 * the close of a statement, the end of a handshake. Nothing in the socket tells those apart.
 */
static __always_inline bool tcp_holds_first_request(u64 sk)
{
	u32 in = TCP_FIELD(sk, data_segs_in), out = TCP_FIELD(sk, data_segs_out);

	return request_config.as_client ? !in && out <= MAX_FIRST_SEGMENTS
					: !out && in <= MAX_FIRST_SEGMENTS;
}

/* For a TCP socket of the task's, at the end that is traced. */
__noinline int socket_find_earlier(u64 sk, u64 task)
{
	bool as_client = request_config.as_client;

	if (socket_is_shut(sk) || !(as_client ? tcp_spoke_last(sk) : tcp_peer_spoke_last(sk)))
		return 0;

	u64 now_ns = bpf_ktime_get_ns();
	u64 since_ns = as_client ? tcp_stamp_ns(TCP_FIELD(sk, lsndtime), now_ns)
				 : tcp_last_arrival(sk, now_ns);

	/* What came later and is not tracked was moved by others. */
	if (since_ns > recording.start_ns + 2 * request_config.jiffy_ns)
		return 0;

	struct connection *connection = connection_at(sk);

	if (connection)
		return 0;

	int id = endpoint_id(sk);

	connection = id > 0 && connection_open(sk, id, 0, 0) ? connection_at(sk) : NULL;
	if (!connection) {
		STORE_IF_NEW(request_lacked_room, true);
		return 0;
	}
	connection->service = task_service(task);
	connection->is_doubtful = !tcp_holds_first_request(sk);
	connection->earlier_ns = since_ns;
	return endpoint_name_user(id, task);
}

/* Any call ends the wait, even one that no hook saw. */
static __always_inline bool connection_awaits_earlier(u64 sk, const struct connection *connection)
{
	if (!connection->earlier_ns || connection->is_claimed || connection->is_shared)
		return false;
	if (connection->closed_ns == OUTLIVED)
		return true;
	return request_config.as_client ? TCP_FIELD(sk, copied_seq) == connection->received
					: TCP_FIELD(sk, write_seq) == connection->sent;
}
