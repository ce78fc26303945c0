/*
 * Tracks the requests that the target serves or makes. The includer defines request_ended(), which
 * connections.bpf.h declares. libtrace/net/requests.h chooses among the hooks.
 */
#pragma once

#include "bpf/lib/net/conversation.bpf.h"
#include "bpf/lib/net/request_sweeps.bpf.h"

#define EPIPE 32
#define ECONNRESET 104

enum call_trait {
	CALL_INBOUND = 1,
	CALL_BY_TARGET = 2,
	CALL_ON_UNIX = 4,
	CALL_UNSEEN = 8, /* its bytes are not where the registers point */
};

static __always_inline bool ends_connection(long result)
{
	return !result || result == -EPIPE || result == -ECONNRESET;
}

/* Whether no call that belongs to its requests can still be on its way to a hook. */
static __always_inline bool tcp_is_settled(u64 sk, const struct connection *connection)
{
	if (request_config.as_client)
		return (s32)(tcp_arrived(sk) - connection->received) <= 0;
	return !connection->is_claimed || TCP_FIELD(sk, write_seq) - connection->sent <= 1;
}

/* A call found the connection ended. That is the only prompt news of a Unix socket's close. */
__noinline int socket_ended(u64 sk, u32 traits)
{
	u8 shutdown = SOCKET_FIELD(sk, sk_shutdown);

	if (request_config.as_client) {
		if (traits & CALL_INBOUND && shutdown & RCV_SHUTDOWN)
			connection_end(sk);
	} else if (traits & CALL_ON_UNIX) {
		if (shutdown & SEND_SHUTDOWN)
			connection_end(sk);
		if (traits & CALL_INBOUND && shutdown & RCV_SHUTDOWN)
			connection_end(unix_peer(sk));
	}
	return 0;
}

/* How many bytes the socket has moved, beyond `seen`. Kernel TLS counts them with its framing. */
static __always_inline u32 tcp_gap(u64 sk, u32 position, u32 *seen, u32 size)
{
	s32 gap = position - *seen - size;

	if (!gap || (gap == 1 && SOCKET_FIELD(sk, sk_shutdown)))
		return 0;
	if (gap > 0 && !INET_FIELD(sk, icsk_ulp_ops))
		return gap;
	*seen = position - size;
	return 0;
}

/* How many bytes were received, before this call, with no hook. */
static __always_inline u32 socket_input_gap(struct connection *connection, u64 sk,
					    const struct tcp_sock *tcp, u32 size, bool is_inbound)
{
	bool is_asked = connection->turn_began_ns && !turn_is_answered(connection);

	/* A writer looks only between turns, when no reader can be under way. */
	if (!is_inbound && (request_config.by_syscalls || is_asked != request_config.as_client ||
			    (!connection->is_turn && connection->protocol != PROTOCOL_UNKNOWN)))
		return 0;
	if (!connection->is_unix)
		return tcp_gap(sk, TCP_SEQUENCE(tcp, sk, copied_seq), &connection->received,
			       is_inbound ? size : 0);
	if (is_inbound || !arrivals_count(connection) || unix_has_unread(sk))
		return 0;

	s32 ahead = arrival_beyond(*arrival_newest(connection), connection->received);

	return ahead > 0 ? ahead : 0;
}

static __always_inline void tcp_mind_output_gap(struct connection *connection, u64 sk,
						const struct tcp_sock *tcp, u32 size)
{
	u32 gap = tcp_gap(sk, TCP_SEQUENCE(tcp, sk, write_seq), &connection->sent, size);

	if (gap) {
		connection->sent += gap;
		conversation_restart(sk);
	}
}

/* Leaves the payload unseen unless the task's system call is a read or write. */
static __always_inline void call_find_payload(struct socket_call *call, const struct pt_regs *regs)
{
	struct syscall syscall = syscall_of(regs);

	if (call->is_inbound ? syscall_reads(syscall.number) : syscall_writes(syscall.number))
		payload_open(&call->payload, &syscall);
}

/* Only the system calls' hook gives `regs`. */
__noinline int call_open_payload(u32 traits, u64 regs)
{
	struct socket_call *call = socket_call();

	if (!call)
		return 0;
	call->payload = (struct payload){};
	if (traits & CALL_UNSEEN)
		return 0;
	if (!request_config.by_syscalls)
		call_find_payload(call, (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
	else if (!bpf_probe_read_kernel(&call->regs, sizeof(call->regs), (void *)regs))
		call_find_payload(call, &call->regs);
	return 0;
}

static __always_inline void connection_note_thread(struct connection *connection)
{
	u64 ids = bpf_get_current_pid_tgid();

	connection->tgid =
		filter_config.pidns ? task_tgid_of(current_task_untyped(), false) : ids >> 32;
	connection->tid = filter_config.pidns ? task_tid_of(current_task_untyped(), false) : ids;
}

/* Once the target has used a connection, anyone's calls on it are followed. */
static __always_inline void socket_moved(u64 sk, const struct tcp_sock *tcp, u32 size, u32 traits,
					 u64 regs)
{
	struct connection *connection = connection_find(sk, tcp);
	struct socket_call *call = socket_call();
	bool is_inbound = traits & CALL_INBOUND;

	/* A Unix socket's reader can overtake its arrival hook. */
	if (!connection && traits & CALL_ON_UNIX && !(traits & CALL_BY_TARGET) &&
	    connection_expect(sk, true))
		connection = connection_at(sk);
	if (!(traits & CALL_BY_TARGET) && connection && !connection->is_shared &&
	    (is_inbound || !connection->is_claimed))
		connection_share(sk);
	if (!connection || !connection->is_claimed) {
		if (!(traits & CALL_BY_TARGET)) {
			if (connection)
				connection->arrivals_out = connection->arrivals_in;
			return;
		}
		if (!connection_claim(sk, traits & CALL_ON_UNIX, is_inbound ? size : 0,
				      is_inbound ? 0 : size))
			return;
		connection = connection_at(sk);
	}
	if (!call || !connection || connection->is_stream)
		return;
	if (call->is_taken) {
		if (connection->is_unix) /* where no gap would show */
			conversation_restart(sk);
		return;
	}
	*(volatile bool *)&call->is_taken = true;
	call->sk = sk;
	call->now_ns = bpf_ktime_get_ns();
	call->is_inbound = is_inbound;
	call->is_target = traits & CALL_BY_TARGET;

	u32 gap = socket_input_gap(connection, sk, tcp, size, call->is_inbound);

	if (gap)
		conversation_catch_up(connection, call, gap);
	if (!call->is_inbound && !connection->is_unix)
		tcp_mind_output_gap(connection, sk, tcp, size);
	call_open_payload(traits, regs);
	if (request_config.wants_threads && call->is_inbound == request_config.as_client)
		connection_note_thread(connection);
	conversation_feed(size);
	if (request_config.wants_threads && call->is_inbound != request_config.as_client)
		connection_note_thread(connection);

	u8 arrivals = connection->arrivals_in;

	/* Positions in a Unix socket are estimates, which an empty queue puts right. */
	if (connection->is_unix && call->is_inbound && !unix_has_unread(sk))
		connection->arrivals_out = arrivals;
	*(volatile bool *)&call->is_taken = false;
	if (connection->closed_ns && !connection->is_unix && tcp_is_settled(sk, connection))
		connection_end(sk);
}

/* The tests that most sockets fail, with no look-up. Adds to the traits. */
static __always_inline bool socket_may_matter(const struct sock *sk, bool typed, u32 *traits)
{
	u16 family = READ_FIELD(typed, sk, __sk_common.skc_family);

	if (family == AF_UNIX) {
		*traits |= CALL_ON_UNIX;
		return !request_config.port_count && READ_FIELD(typed, sk, sk_type) == SOCK_STREAM;
	}

	if (family != AF_INET && family != AF_INET6)
		return false;

	u16 port = READ_FIELD(typed, sk, __sk_common.skc_num) ?: tcp_port(address_of(sk));

	if (!port_is_wanted(request_config.as_client
				    ? bpf_ntohs(READ_FIELD(typed, sk, __sk_common.skc_dport))
				    : port))
		return false;
	if (!*hint_at(port) &&
	    (!(*traits & CALL_BY_TARGET) ||
	     !READ_FIELD(typed, sk, sk_max_ack_backlog) != request_config.as_client))
		return false;
	return READ_FIELD(typed, sk, sk_protocol) == IPPROTO_TCP &&
	       READ_FIELD(typed, sk, sk_type) == SOCK_STREAM;
}

/* Returns whether the call moved bytes that may be of interest. */
static __always_inline bool socket_called(u64 sk, long result, u32 flags, u32 *traits)
{
	if (flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE))
		return false;
	if (recording.end_ns) {
		if (result > 0)
			connection_outlive(sk);
		return false;
	}
	if (ends_connection(result))
		socket_ended(sk, *traits);
	if (flags & MSG_TRUNC)
		*traits |= CALL_UNSEEN;
	return result > 0 && (*traits & CALL_BY_TARGET || *hint_of(sk, *traits & CALL_ON_UNIX));
}

/* io_uring works on the way out of any call, and in threads with their maker's registers. */
static __always_inline bool syscall_is_on(struct task_struct *task, const struct sock *sk)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	return !(READ_TYPED(task, flags) & PF_IO_WORKER) &&
	       task_file(task, regs->SYSCALL_FIRST, true) == READ_TYPED(sk, sk_socket, file);
}

static __always_inline int on_socket_call(const struct sock *sk, int result, int flags, u32 traits)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if ((result < 0 && !ends_connection(result)) || !recording.start_ns)
		return 0;
	if (filter_accepts(task))
		traits |= CALL_BY_TARGET;
	if (!socket_may_matter(sk, true, &traits))
		return 0;

	u64 address = address_of(sk);

	if (!socket_called(address, result, flags, &traits))
		return 0;
	if (!syscall_is_on(task, sk))
		traits |= CALL_UNSEEN;
	socket_moved(address, typed_tcp(sk), result, traits, 0);
	return 0;
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(request_on_receive, const struct sock *sk, int result, int flags)
{
	return on_socket_call(sk, result, flags, CALL_INBOUND);
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(request_on_send, const struct sock *sk, int result)
{
	return on_socket_call(sk, result, 0, 0);
}

static __always_inline void unix_arrival(u64 sk)
{
	if (*hint_of(sk, true) && SOCKET_COMMON(sk, skc_state) != TCP_LISTEN && unix_has_unread(sk))
		connection_arrival(sk, true, 0, bpf_ktime_get_ns());
}

SEC("tp_btf/sk_data_ready")
int BPF_PROG(request_on_data, const struct sock *sk)
{
	u32 traits = 0;

	if (!is_recording() || !socket_may_matter(sk, true, &traits) ||
	    READ_TYPED(sk, __sk_common.skc_state) == TCP_LISTEN)
		return 0;

	u64 address = address_of(sk);
	const struct tcp_sock *tcp = typed_tcp(sk);

	if (traits & CALL_ON_UNIX)
		unix_arrival(address);
	else if (tcp)
		connection_note_arrival(address, tcp, false, tcp_arrived_of(tcp, true),
					bpf_ktime_get_ns());
	else
		connection_arrival(address, false, tcp_arrived(address), bpf_ktime_get_ns());
	return 0;
}

/* The next two stand in for the three above. */

SEC("tp_btf/tcp_probe")
int BPF_PROG(request_on_segment, const struct sock *sk, const struct sk_buff *skb)
{
	u32 traits = 0;

	if (!is_recording() || !socket_may_matter(sk, true, &traits))
		return 0;

	const struct tcp_skb_cb *segment = (void *)address_of(skb) + bpf_core_field_offset(skb->cb);
	u32 end = BPF_CORE_READ(segment, end_seq);

	/* One number may be a FIN's. A request of a single byte is timed from its read. */
	if (end - BPF_CORE_READ(segment, seq) > 1)
		connection_arrival(address_of(sk), false, end, bpf_ktime_get_ns());
	return 0;
}

/* 0 for another kind of file. */
__noinline u64 socket_at_descriptor(u32 fd)
{
	return file_socket(task_file(current_task_untyped(), fd, false));
}

SEC("tp_btf/sys_exit")
int BPF_PROG(request_on_syscall, const struct pt_regs *typed_regs, long result)
{
	int number = syscall_number(typed_regs);
	u32 traits = syscall_reads(number) || number == SYS_SPLICE ? CALL_INBOUND : 0;

	if (!traits && !syscall_writes(number) && number != SYS_SENDFILE &&
	    number != SYS_IO_URING_ENTER)
		return 0;
	if ((result < 0 && !ends_connection(result)) || !recording.start_ns)
		return 0;
	if (filter_accepts_current())
		traits |= CALL_BY_TARGET;
	if (number == SYS_IO_URING_ENTER) {
		if (traits & CALL_BY_TARGET)
			STORE_IF_NEW(request_saw_io_uring, true);
		return 0;
	}

	u64 regs = address_of(typed_regs);
	u64 sk = socket_at_descriptor(SAVED_REGISTER(regs, SYSCALL_FIRST));

	if (!sk && number == SYS_SPLICE) {
		traits &= ~CALL_INBOUND;
		sk = socket_at_descriptor(SAVED_REGISTER(regs, SYSCALL_THIRD));
	}
	if (!sk || !socket_may_matter((void *)sk, false, &traits) || !syscall_is_native(regs))
		return 0;
	if (traits & CALL_ON_UNIX && !(traits & CALL_INBOUND) && result > 0 && is_recording())
		unix_arrival(unix_peer(sk));
	if (socket_called(sk, result, syscall_receive_flags(number, regs), &traits))
		socket_moved(sk, NULL, result, traits, regs);
	return 0;
}

/* A peer that refuses connections or drops them gets no request, and must not look unused. */
__noinline int socket_connects(u64 sk)
{
	if (!filter_accepts_current() || SOCKET_FIELD(sk, sk_protocol) != IPPROTO_TCP ||
	    !port_is_wanted(bpf_ntohs(SOCKET_COMMON(sk, skc_dport))) ||
	    !SOCKET_FIELD(sk, sk_socket, file))
		return 0;

	int id = endpoint_id(sk);
	struct connection *connection =
		id > 0 && connection_open(sk, id, 0, 0) ? connection_at(sk) : NULL;

	if (!connection) {
		STORE_IF_NEW(request_lacked_room, true);
		return 0;
	}
	connection->service = task_service(bpf_get_current_task());
	connection->turn_began_ns = bpf_ktime_get_ns();
	endpoint_name_user(id, bpf_get_current_task());
	connection_note_thread(connection);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(request_on_state, const struct sock *typed_sk, int old_state, int new_state)
{
	bool is_new = new_state == TCP_SYN_SENT || old_state == TCP_LISTEN;
	bool was_connecting = request_config.as_client && old_state == TCP_SYN_SENT;
	bool shuts = new_state == TCP_FIN_WAIT1 || new_state == TCP_LAST_ACK;

	if (!is_recording() || (!is_new && !was_connecting && !shuts && new_state != TCP_CLOSE &&
				new_state != TCP_LISTEN))
		return 0;

	u64 sk = address_of(typed_sk);

	if (new_state == TCP_LISTEN) {
		if (filter_accepts_current())
			socket_listens(sk, bpf_get_current_task());
		return 0;
	}

	if (is_new) {
		connection_end(sk);
		return request_config.as_client && new_state == TCP_SYN_SENT ? socket_connects(sk)
									     : 0;
	}

	struct connection *connection = connection_at(sk);

	if (was_connecting) {
		if (new_state == TCP_CLOSE)
			connection_end(sk);
		else if (connection && connection_is_connecting(connection))
			bpf_map_delete_elem(&request_connections, &sk);
		return 0;
	}

	/* close() shuts both ways before it changes the state. */
	bool is_let_go = READ_TYPED(typed_sk, sk_shutdown) == SHUTDOWN_MASK &&
			 (old_state == TCP_ESTABLISHED || old_state == TCP_CLOSE_WAIT);

	if (!connection || (request_config.as_client && shuts && !is_let_go))
		return 0;
	if ((request_config.as_client && is_let_go) || tcp_is_settled(sk, connection))
		connection_end(sk);
	else if (!connection->closed_ns)
		connection->closed_ns = bpf_ktime_get_ns();
	return 0;
}
