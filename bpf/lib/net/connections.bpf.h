/* The life of a tracked connection, and of its open requests. */
#pragma once

#include "bpf/lib/net/arrivals.bpf.h"
#include "bpf/lib/net/endpoints.bpf.h"
#include "bpf/lib/net/socket_call.bpf.h"

/* How far back from the newest id the open requests are looked for. The rest count as lost. */
#define MAX_ENDED_AT_ONCE 256
/* An ending for the functions here alone: the request is not reported. */
#define REQUEST_FORGOTTEN 0xff
#define TURN_ID 0
/* As closed_ns: it was still in use after the recording, so what was open then stays pending. */
#define OUTLIVED (~0ULL)
/* Each time that the client does not wait adds this much, and each turn takes 1 away. */
#define OVERLAP_WEIGHT 8
#define MAX_OVERLAPS 12
/* Unread bytes that may be a goodbye, like TLS's, are a request once they have waited this long. */
#define GOODBYE_NS 200000000ULL

/* The tool's. It may run in any context. `sk` may be gone: see connection_is_current(). */
static __always_inline void request_ended(struct connection *connection, u64 sk,
					  struct request *request, enum request_ending ending,
					  u64 end_ns);

/* By the socket's address. User space sizes both. */
DEFINE_MAP(request_connections, BPF_MAP_TYPE_HASH, u64, struct connection, 1, 0);
DEFINE_MAP(request_overflow, BPF_MAP_TYPE_HASH, struct request_key, struct request, 1, 0);

/* Whether a call was passed over because its connection or endpoint found no room. */
bool request_lacked_room;
/* Before the socket tracepoints, whether the target has used io_uring. */
bool request_saw_io_uring;

static const struct connection fresh_connection;

static __always_inline struct connection *connection_at(u64 sk)
{
	return bpf_map_lookup_elem(&request_connections, &sk);
}

/* Whether the socket at that address is still the connection's. Nothing says when a Unix one goes.
 */
static __always_inline bool connection_is_current(struct connection *connection, u64 sk)
{
	if (connection->is_unix != (SOCKET_COMMON(sk, skc_family) == AF_UNIX))
		return false;
	if (!connection->is_unix)
		return connection->identity == tcp_identity(sk);
	if (connection->identity)
		return connection->identity == socket_inode(sk);

	u32 peer = socket_inode(unix_peer(sk));

	if ((peer && peer != connection->peer_identity) || socket_has_flag(sk, SOCK_DEAD) ||
	    SOCKET_COMMON(sk, skc_state) != TCP_ESTABLISHED)
		return false;
	connection->identity = socket_inode(sk);
	return true;
}

static __always_inline struct request *request_find(struct connection *connection, u64 sk, u32 id)
{
	struct request_key key = { sk, connection->generation, id };

	if (connection->first.began_ns && connection->first.id == id)
		return &connection->first;
	return connection->open > 0 ? bpf_map_lookup_elem(&request_overflow, &key) : NULL;
}

static __always_inline void request_add(struct connection *connection, u64 sk,
					const struct request *request)
{
	struct request_key key = { sk, connection->generation, request->id };

	if (!connection->first.began_ns) {
		connection->first = *request;
	} else if (bpf_map_update_elem(&request_overflow, &key, request, BPF_NOEXIST)) {
		loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	connection->newest_id = request->id;
	__sync_fetch_and_add(&connection->open, 1);
}

/* Ends a parsed request, or the turn. Returns how many parsed ones are still open. */
__noinline int request_end(u64 sk, u32 id, u32 ending, u64 end_ns)
{
	struct connection *connection = connection_at(sk);
	struct request request = {};

	if (!connection)
		return 0;
	if (id == TURN_ID) {
		/* Taken first, since user space may be ending the same turn. */
		request.began_ns = *(volatile u64 *)&connection->turn_began_ns;
		*(volatile u64 *)&connection->turn_began_ns = 0;
		request.queued_ns = connection->turn_queued_ns;
		request.protocol = connection->protocol;
		request.outcome = OUTCOME_UNKNOWN;
	} else {
		struct request *open = request_find(connection, sk, id);
		struct request_key key = { sk, connection->generation, id };

		if (!open)
			return connection->open;
		request = *open;
		if (connection->first.began_ns && connection->first.id == id)
			connection->first.began_ns = 0;
		else
			bpf_map_delete_elem(&request_overflow, &key);
		__sync_fetch_and_add(&connection->open, -1);
	}
	if (request.began_ns && ending != REQUEST_FORGOTTEN)
		request_ended(connection, sk, &request, ending, end_ns);
	return connection->open;
}

/* Returns how many of the parsed requests were not reported. */
__noinline int requests_end_all(u64 sk, u32 ending, u64 end_ns)
{
	struct connection *connection = connection_at(sk);

	if (!connection || connection->open <= 0)
		return 0;

	int open = connection->open, left = open;
	u32 id = connection->newest_id, step = connection->protocol == PROTOCOL_HTTP2 ? 2 : 1;

	OPAQUE(step);
	if (connection->first.began_ns)
		left = request_end(sk, connection->first.id, ending, end_ns);
	for (int i = 0; i < MAX_ENDED_AT_ONCE && left > 0 && (s32)id > 0; i++, id -= step)
		left = request_end(sk, id, ending, end_ns);
	connection->generation++;
	connection->open = 0;
	return ending == REQUEST_FORGOTTEN ? open : left;
}

static __always_inline bool connection_has_unread(u64 sk, const struct connection *connection)
{
	return connection->is_unix ? unix_has_unread(sk) : tcp_has_unread(sk);
}

/* A client's connection is tracked before its first call only during the handshake. */
static __always_inline bool connection_is_connecting(const struct connection *connection)
{
	return request_config.as_client && !connection->is_claimed && connection->turn_began_ns;
}

static __always_inline bool connection_is_hidden(u64 sk, const struct connection *connection)
{
	return request_saw_io_uring && !connection->is_claimed && !connection->is_unix &&
	       connection->closed_ns != OUTLIVED && TCP_FIELD(sk, write_seq) - connection->sent > 1;
}

static __always_inline bool turn_is_answered(const struct connection *connection)
{
	return connection->turn_answered_ns;
}

/* It lasts until a parser has followed a request: this may be a pipeline, joined in the middle. */
static __always_inline bool turns_overlap(const struct connection *connection)
{
	return connection->overlaps > MAX_OVERLAPS;
}

/* Whether its traffic, lately or for good, is not in turns. */
static __always_inline bool connection_is_stream(const struct connection *connection)
{
	return connection->is_stream || turns_overlap(connection) || connection->unasked >= 3 ||
	       (connection->is_turn && connection->is_flowing && !turn_is_answered(connection));
}

/* How the turn ends with its connection. */
static __always_inline u32 connection_last_turn(u64 sk, struct connection *connection, u64 now_ns)
{
	if (connection_is_connecting(connection))
		return REQUEST_UNCONNECTED;
	if (connection_is_stream(connection) || connection_is_hidden(sk, connection)) {
		connection->turn_began_ns = now_ns;
		return connection->is_claimed ? REQUEST_STREAM : REQUEST_HIDDEN;
	}
	if (connection->is_turn && turn_is_answered(connection))
		return REQUEST_ANSWERED;
	if (connection->is_turn)
		return protocol__may_be_notice(&connection->parser) ? REQUEST_FORGOTTEN
								    : REQUEST_ABORTED;
	return REQUEST_FORGOTTEN;
}

/* When a request came that the server will now never read, or 0. None other may be open. */
static __always_inline u64 connection_unread_since(u64 sk, struct connection *connection,
						   u64 now_ns)
{
	if (request_config.as_client || connection->is_shared || !arrivals_count(connection) ||
	    (!connection->is_unix && !tcp_has_unread(sk)))
		return 0;

	u64 came_ns = arrival_time(arrival_oldest(connection), now_ns);

	/* A close empties a Unix socket, so there only the calls that were seen can tell. */
	if (connection->is_unix &&
	    (arrival_beyond(*arrival_newest(connection), connection->received) <= 0 ||
	     (request_saw_io_uring && !connection->is_claimed && !unix_has_unread(sk))))
		return 0;
	if (!connection->is_claimed)
		return came_ns;
	/* They may be the rest of a request that was answered early, as PHP answers all. */
	if (came_ns < connection->turn_answered_ns || connection->protocol == PROTOCOL_FASTCGI)
		return 0;
	if (connection->is_turn || connection->protocol == PROTOCOL_UNKNOWN ||
	    connection->protocol == PROTOCOL_HTTP2)
		return came_ns + GOODBYE_NS < now_ns ? came_ns : 0;
	return protocol__is_at_rest(&connection->parser) ? came_ns : 0;
}

__noinline int connection_end(u64 sk)
{
	struct connection *connection = connection_at(sk);
	u32 id = 0;

	if (!connection)
		return 0;

	u64 closed_ns = connection->closed_ns ?: bpf_ktime_get_ns();
	u32 peer_identity = connection->peer_identity;

	if (protocol__ends_at_close(&connection->parser, &id) && id != TURN_ID)
		request_end(sk, id, REQUEST_ANSWERED, connection->turn_answered_ns ?: closed_ns);
	if (protocol__awaits_password(&connection->parser))
		request_end(sk, 1, REQUEST_FORGOTTEN, 0);

	bool was_idle = connection->open <= 0;
	int lost = requests_end_all(sk, REQUEST_ABORTED, closed_ns);
	u32 ending = connection_last_turn(sk, connection, closed_ns);

	if (lost > 0)
		loss_add(LOSS_UNPAIRED, lost);
	request_end(sk, TURN_ID, ending,
		    ending == REQUEST_ANSWERED ? connection->turn_answered_ns : closed_ns);
	if (was_idle && (ending == REQUEST_ANSWERED || ending == REQUEST_FORGOTTEN)) {
		connection->turn_began_ns = connection_unread_since(sk, connection, closed_ns);
		connection->turn_queued_ns = closed_ns - connection->turn_began_ns;
		request_end(sk, TURN_ID, connection->is_claimed ? REQUEST_ABORTED : REQUEST_UNREAD,
			    closed_ns);
	}
	/* Another hook may have ended it too, and opened the next Unix socket's at this address. */
	connection = connection_at(sk);
	if (connection && connection->peer_identity == peer_identity)
		bpf_map_delete_elem(&request_connections, &sk);
	return 0;
}

__noinline int connection_outlive(u64 sk)
{
	struct connection *connection = connection_at(sk);

	if (connection && !connection->closed_ns && connection_is_current(connection, sk))
		connection->closed_ns = OUTLIVED;
	return 0;
}

/* Whether it is too late for a request. */
static __always_inline bool socket_is_shut(u64 sk)
{
	return SOCKET_FIELD(sk, sk_shutdown) & SEND_SHUTDOWN ||
	       SOCKET_COMMON(sk, skc_state) == TCP_CLOSE;
}

/* Takes what has just been moved, which is left for the caller to account for. */
__noinline int connection_open(u64 sk, u32 endpoint, u32 just_received, u32 just_sent)
{
	bool is_unix = SOCKET_COMMON(sk, skc_family) == AF_UNIX;

	bpf_map_update_elem(&request_connections, &sk, &fresh_connection, BPF_NOEXIST);

	struct connection *connection = connection_at(sk);

	/* A Unix socket's reader can overtake its arrival hook, and then both fill it in. */
	if (!connection || connection->endpoint)
		return !!connection;
	connection->is_unix = is_unix;
	if (is_unix) {
		connection->identity = socket_inode(sk);
		connection->peer_identity = socket_inode(unix_peer(sk));
	} else {
		connection->identity = tcp_identity(sk);
		connection->received = TCP_FIELD(sk, copied_seq) - just_received;
		connection->sent = TCP_FIELD(sk, write_seq) - just_sent;
	}
	connection->generation = connection->generation ?: bpf_ktime_get_ns();
	STORE_IF_NEW(*hint_of(sk, is_unix), 1);
	*(volatile u32 *)&connection->endpoint = endpoint;
	return true;
}

/* NULL if it is not tracked. What an earlier socket left at its address is ended. */
static __always_inline struct connection *connection_find(u64 sk, const struct tcp_sock *tcp)
{
	struct connection *connection = connection_at(sk);

	if (connection && tcp && !connection->is_unix &&
	    connection->identity == tcp_identity_of((const void *)tcp, true))
		return connection;
	/* With no endpoint, another CPU is still filling it in. */
	if (!connection || !connection->endpoint || connection_is_current(connection, sk))
		return connection;
	connection_end(sk);
	return NULL;
}

/* For a socket that the target has made a call on. Returns whether it is tracked now. */
__noinline int connection_claim(u64 sk, u32 is_unix, u32 just_received, u32 just_sent)
{
	struct connection *connection = connection_at(sk);
	u64 task = bpf_get_current_task();

	/* With TCP Fast Open, a write comes before the handshake's end. */
	if (connection && connection_is_connecting(connection)) {
		bpf_map_delete_elem(&request_connections, &sk);
		connection = NULL;
	}
	if (!connection || !connection->endpoint) {
		if (socket_is_shut(sk) ||
		    !socket_is_accepted(sk, is_unix) != request_config.as_client)
			return false;
		/* The kernel's own, as for NFS, move their bytes under others' calls. */
		if (!SOCKET_FIELD(sk, sk_socket, file))
			return false;

		int id = endpoint_id(sk);

		if (id > 0)
			connection_open(sk, id, just_received, just_sent);
		connection = connection_at(sk);
		if (!connection) {
			if (id && (request_config.as_client ? just_sent : just_received)) {
				STORE_IF_NEW(request_lacked_room, true);
				loss_add(LOSS_UNPAIRED, 1);
			}
			return false;
		}
	}
	connection->is_claimed = true;
	connection->service = task_service(task);
	endpoint_name_user(connection->endpoint, task);
	if (!request_config.as_client)
		listener_note(sk, task, false);
	return true;
}

/* For a socket that no call has been seen on. Returns whether it is tracked now. */
__noinline int connection_expect(u64 sk, u32 is_unix)
{
	if (request_config.as_client || socket_is_shut(sk) || !socket_is_accepted(sk, is_unix))
		return false;

	const struct listener *listener = listener_find(sk);

	if (!listener || !connection_open(sk, listener->endpoint, 0, 0))
		return false;

	struct connection *connection = connection_at(sk);

	if (connection && !connection->is_claimed)
		connection->service = listener->service;
	return true;
}

/* A task outside the target has made a call on it. */
__noinline int connection_share(u64 sk)
{
	struct connection *connection = connection_at(sk);

	if (!connection)
		return 0;
	connection->is_shared = true;

	struct listener *listener = request_config.as_client ? NULL : listener_find(sk);

	if (listener)
		STORE_IF_NEW(listener->is_shared, true);
	return 0;
}

/* The time of one of TCP's stamps, if that was long enough ago to tell in jiffies. It errs late. */
static __always_inline u64 tcp_stamp_ns(u32 stamp, u64 now_ns)
{
	s32 age = (u32)bpf_jiffies64() - stamp;
	u64 age_ns = (u64)(age - 1) * request_config.jiffy_ns;

	return age > 1 && age_ns < now_ns ? now_ns - age_ns : now_ns;
}

static __always_inline u64 tcp_last_arrival(u64 sk, u64 now_ns)
{
	return tcp_stamp_ns(INET_FIELD(sk, icsk_ack.lrcvtime), now_ns);
}

/* Bytes have come, in TCP up to `end`. */
static __always_inline int connection_note_arrival(u64 sk, const struct tcp_sock *tcp, bool is_unix,
						   u32 end, u64 ns)
{
	struct connection *connection = connection_find(sk, tcp);

	if (!connection && connection_expect(sk, is_unix))
		connection = connection_at(sk);
	if (!connection || connection->is_stream)
		return 0;
	if (!is_unix) {
		u32 consumed = TCP_SEQUENCE(tcp, sk, copied_seq);

		if (!connection->is_claimed && request_config.has_target &&
		    arrival_beyond(*arrival_newest(connection), consumed) <= 0)
			connection->arrivals_out = connection->arrivals_in;
		if ((s32)(end - consumed) > 0)
			arrivals_add(connection, end, ns);
		return 0;
	}

	u8 before = connection->arrivals_in;
	s32 ahead = arrivals_count(connection)
			    ? arrival_beyond(*arrival_newest(connection), connection->received)
			    : 0;

	end = connection->received + (ahead > 0 ? ahead : 0);
	arrivals_add(connection, end + SOCKET_FIELD(sk, sk_receive_queue.prev, len), ns);
	/* The reader has been quicker, and the next request must not get this time. */
	if (!unix_has_unread(sk) && connection->arrivals_in != before)
		arrival_set_end(arrival_newest(connection), connection->received);
	return 0;
}

__noinline int connection_arrival(u64 sk, u32 is_unix, u32 end, u64 ns)
{
	return connection_note_arrival(sk, NULL, is_unix, end, ns);
}
