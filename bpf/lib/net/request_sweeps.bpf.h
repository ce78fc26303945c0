/* What user space runs: a search for what the target serves, and a look at one connection. */
#pragma once

#include "bpf/lib/kern/iterator.bpf.h"
#include "bpf/lib/net/earlier.bpf.h"

/* Its square is the usual limit of an accept queue, somaxconn. */
#define QUEUED_PER_ROUND 64
/* How long a call that was under way at a close may take to reach its hook. */
#define CLOSING_NS 200000000ULL

/* When what a look has found open began. */
__u64 request_looked_since_ns;

static __always_inline bool port_is_wanted(u16 port)
{
	for (u32 i = 0; i < MAX_FLOW_PORTS && i < request_config.port_count; i++) {
		if (port == request_config.ports[i])
			return true;
	}
	return !request_config.port_count;
}

/* Returns whether the listener is news. A client needs them too, to tell what is not its call. */
static __always_inline bool socket_listens(u64 sk, u64 task)
{
	u16 port = SOCKET_COMMON(sk, skc_num);

	if (SOCKET_COMMON(sk, skc_family) == AF_UNIX)
		return !request_config.as_client && listener_note(sk, task, true);
	if (request_config.as_client ? SOCKET_FIELD(sk, sk_max_ack_backlog) : !port_is_wanted(port))
		return false;
	return port && listener_note(sk, task, true);
}

/* Bytes that came unseen. A Unix socket does not say when, so they count from now. */
__noinline int socket_find_unread(u64 sk, u32 is_unix)
{
	u64 now_ns = bpf_ktime_get_ns();

	if (!(is_unix ? unix_has_unread(sk) : tcp_has_unread(sk)) || connection_at(sk) ||
	    !connection_expect(sk, is_unix))
		return 0;

	struct connection *connection = connection_at(sk);

	if (connection && is_unix)
		arrivals_add(connection, SOCKET_FIELD(sk, sk_receive_queue.prev, len), now_ns);
	else if (connection)
		arrivals_add(connection, tcp_arrived(sk), tcp_last_arrival(sk, now_ns));
	return 0;
}

/* Returns the entry after one of an accept queue, or 0. */
__noinline u64 accept_queue_visit(u64 entry, u64 unix_head)
{
	const struct request_sock *request = (void *)entry;
	const struct sk_buff *skb = (void *)entry;

	if (!entry || entry == unix_head)
		return 0;
	socket_find_unread(unix_head ? (u64)BPF_CORE_READ(skb, sk)
				     : (u64)BPF_CORE_READ(request, sk),
			   !!unix_head);
	return unix_head ? (u64)BPF_CORE_READ(skb, next) : (u64)BPF_CORE_READ(request, dl_next);
}

__noinline u64 accept_queue_round(u64 entry, u64 unix_head)
{
	for (int i = 0; entry && i < QUEUED_PER_ROUND; i++)
		entry = accept_queue_visit(entry, unix_head);
	return entry;
}

static __always_inline void accept_queue_find_unread(u64 sk, bool is_unix)
{
	u64 unix_head =
		is_unix ? sk + bpf_core_field_offset(((struct sock *)0)->sk_receive_queue) : 0;
	u64 entry = is_unix ? (u64)SOCKET_FIELD(sk, sk_receive_queue.next)
			    : (u64)INET_FIELD(sk, icsk_accept_queue.rskq_accept_head);

	for (int i = 0; entry && i < QUEUED_PER_ROUND; i++)
		entry = accept_queue_round(entry, unix_head);
}

static __always_inline void sweep_served(u64 sk, u64 task, bool is_unix)
{
	struct connection *connection = connection_at(sk);

	if (!connection && socket_is_accepted(sk, is_unix)) {
		/* A worker may have been handed the connection alone. */
		if (!*hint_of(sk, is_unix))
			listener_note(sk, task, true);
		socket_find_unread(sk, is_unix);
		if (!is_unix)
			socket_find_earlier(sk, task);
		connection = connection_at(sk);
	}
	if (connection)
		connection->is_held = true;
}

static __always_inline int sweep_socket(u64 sk, u64 task)
{
	u16 family = SOCKET_COMMON(sk, skc_family), protocol = SOCKET_FIELD(sk, sk_protocol);
	bool is_unix = family == AF_UNIX;
	bool is_tcp = (family == AF_INET || family == AF_INET6) && protocol == IPPROTO_TCP;

	if (SOCKET_FIELD(sk, sk_type) != SOCK_STREAM ||
	    !(is_unix ? !request_config.port_count : is_tcp || protocol == IPPROTO_MPTCP))
		return 0;
	if (SOCKET_COMMON(sk, skc_state) == TCP_LISTEN) {
		if (socket_listens(sk, task) && !request_config.as_client && (is_unix || is_tcp))
			accept_queue_find_unread(sk, is_unix);
	} else if (request_config.as_client) {
		if (is_tcp && port_is_wanted(bpf_ntohs(SOCKET_COMMON(sk, skc_dport))) &&
		    !socket_is_accepted(sk, false))
			socket_find_earlier(sk, task);
	} else if (is_unix || (is_tcp && port_is_wanted(SOCKET_COMMON(sk, skc_num)))) {
		sweep_served(sk, task, is_unix);
	}
	return 0;
}

SEC("iter/task_file")
int request_sweep(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task;
	struct file *file = iterator_file(ctx, &task);

	if (!task || !file || !filter_accepts_task(task, false))
		return 0;

	u64 sk = file_socket((void *)address_of(file));

	if (sk)
		sweep_socket(sk, address_of(task));
	return 0;
}

/* Whether it has been ended. */
static __always_inline bool connection_reap(struct connection *connection, u64 sk, bool is_last,
					    u64 now_ns)
{
	u8 shutdown = SOCKET_FIELD(sk, sk_shutdown);
	bool is_gone = !connection_is_current(connection, sk) || socket_has_flag(sk, SOCK_DEAD);
	bool is_over = request_config.as_client
			       ? shutdown & RCV_SHUTDOWN && !connection_has_unread(sk, connection)
			       : shutdown & SEND_SHUTDOWN;

	if ((!is_gone && !is_over) || connection->closed_ns == OUTLIVED)
		return false;
	if (!connection->closed_ns)
		connection->closed_ns = now_ns;
	if (!is_gone && !is_last && now_ns < connection->closed_ns + CLOSING_NS)
		return false;
	connection_end(sk);
	return true;
}

/* Whether one outside the target may be the next to read from it. */
static __always_inline bool connection_may_be_others(u64 sk, const struct connection *connection)
{
	if (connection->is_shared || connection->is_claimed || connection->is_held)
		return connection->is_shared;

	const struct listener *listener = listener_find(sk);

	return listener && listener->is_shared;
}

/* Ends what no hook will end. Returns an enum connection_look. */
SEC("raw_tp")
int BPF_PROG(request_look, u64 sk, u64 is_last)
{
	struct connection *connection = connection_at(sk);
	u64 now_ns = bpf_ktime_get_ns();

	if (!connection || !connection->endpoint ||
	    connection_reap(connection, sk, is_last, now_ns))
		return CONNECTION_GONE;
	request_looked_since_ns = connection->turn_began_ns;
	if (connection_is_connecting(connection))
		return CONNECTION_CONNECTING;
	if (connection_is_stream(connection))
		return CONNECTION_STREAM;
	if (connection_is_hidden(sk, connection))
		return CONNECTION_HIDDEN;
	if (connection_awaits_earlier(sk, connection)) {
		request_looked_since_ns = connection->earlier_ns;
		return connection->is_doubtful ? CONNECTION_DOUBTFUL : CONNECTION_EARLIER;
	}

	u64 answered_ns = connection->turn_answered_ns;

	if (connection->is_turn && request_looked_since_ns &&
	    (answered_ns || !protocol__may_be_notice(&connection->parser))) {
		bool is_quiet = now_ns > answered_ns + TURN_QUIET_NS;

		if (!answered_ns || (connection->is_flowing && !is_quiet))
			return CONNECTION_IN_TURN;
		if (is_quiet || is_last)
			request_end(sk, TURN_ID, REQUEST_ANSWERED, answered_ns);
	}
	if (request_config.as_client || !arrivals_count(connection) ||
	    arrival_beyond(*arrival_newest(connection), connection->received) <= 0 ||
	    connection_may_be_others(sk, connection))
		return CONNECTION_QUIET;
	/* Others may read what the target does not, and the hooks of old kernels also see a FIN. */
	if ((!connection->is_claimed || request_config.by_syscalls) &&
	    connection->closed_ns != OUTLIVED && !connection_has_unread(sk, connection))
		return CONNECTION_QUIET;
	request_looked_since_ns = arrival_time(arrival_oldest(connection), now_ns);
	return CONNECTION_UNREAD;
}
