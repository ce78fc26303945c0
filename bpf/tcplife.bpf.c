/*
 * An event for each TCP connection that ends. Its owner is the task that connected, or else the one
 * that closes it. No other task that happens to be running is asked.
 */
#include "vmlinux/tcp_totals.h"

#include "bpf/abi/net/tcplife.h"
#include "bpf/lib/events/event_stack.bpf.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/net/accepted.bpf.h"
#include "bpf/lib/net/flow.bpf.h"
#include "bpf/lib/net/open_sockets.bpf.h"

const volatile struct tcplife_config config;

struct connection {
	struct event_head owner; /* its time is the start, or 0 if that was not seen */
	u64 connect_ns;
	bool has_owner, is_target;
};

/* By the socket's address. One that is pushed out is like one from before the trace. */
DEFINE_MAP(connections, BPF_MAP_TYPE_LRU_HASH, u64, struct connection, 32768, 0);
/* Those that ended, as by a reset, before anyone closed them. */
DEFINE_MAP(unowned, BPF_MAP_TYPE_HASH, u64, struct tcp_life, 4096, 0);
/* Those that a target has closed. Its exit can end the run before the peer has answered. */
DEFINE_MAP(closing, BPF_MAP_TYPE_HASH, u64, struct tcp_life, 4096, 0);

/* Returns whether the task is a target. */
static __noinline bool name_owner(struct event_head *head, struct task_struct *task)
{
	if (!filter_accepts_task(task, false))
		return false;
	head->service = service_key_of(task, false);
	head->tgid = task_tgid_of(task, false);
	head->tid = task_tid_of(task, false);
	task_comm(BPF_CORE_READ(task, group_leader), head->comm);
	return true;
}

/* Returns whether the running task has become the owner, and is a target. */
static __noinline bool note_caller(u64 address, bool connects)
{
	struct connection *known = connects ? NULL : bpf_map_lookup_elem(&connections, &address);

	if (known && known->has_owner)
		return false;
	if (known) {
		known->has_owner = true;
		return known->is_target = name_owner(&known->owner, current_task_untyped());
	}

	struct connection fresh = {};

	fresh.has_owner = true;
	fresh.is_target = name_owner(&fresh.owner, current_task_untyped());
	if (connects)
		fresh.owner.time_ns = bpf_ktime_get_ns();
	bpf_map_update_elem(&connections, &address, &fresh, BPF_ANY);
	return fresh.is_target;
}

static __noinline int note_established(u64 address, int old_state)
{
	struct connection fresh = {}, *known;

	fresh.owner.time_ns = bpf_ktime_get_ns();
	if (old_state == TCP_SYN_RECV)
		bpf_map_update_elem(&connections, &address, &fresh, BPF_ANY);
	else if ((known = bpf_map_lookup_elem(&connections, &address)) && known->owner.time_ns)
		known->connect_ns = fresh.owner.time_ns - known->owner.time_ns;
	return 0;
}

static __always_inline bool has_port(const volatile struct flow_filter *filter, u16 port)
{
	for (u32 i = 0; i < MAX_FLOW_PORTS && i < filter->port_count; i++) {
		if (filter->ports[i] == port)
			return true;
	}
	return !filter->port_count;
}

static __always_inline bool read_wanted_flow(const struct sock *sk, struct flow *flow)
{
	read_flow(&sk->__sk_common, READ_TYPED(sk, __sk_common.skc_family), sk, flow);
	/* By now the port has been given back. */
	flow->local_port = bpf_ntohs(BPF_CORE_READ((struct inet_sock *)sk, inet_sport));
	return flow_passes(&config.flows, flow) && has_port(&config.local, flow->local_port) &&
	       has_port(&config.remote, flow->remote_port);
}

static __always_inline void read_totals(const struct sock *sk, struct tcp_life *life)
{
	struct tcp_sock___totals *tcp = (void *)sk;
	/* The first counts again what a full queue refused, and the second a SYN and a FIN. */
	u64 sent = BPF_CORE_READ(tcp, bytes_sent) - BPF_CORE_READ(tcp, bytes_retrans);
	u64 numbered = BPF_CORE_READ(tcp, bytes_acked) +
		       (u32)(BPF_CORE_READ(tcp, snd_nxt) - BPF_CORE_READ(tcp, snd_una));
	bool got_fin = READ_TYPED(sk, __sk_common.skc_flags) & 1 << SOCK_DONE;
	u64 received = BPF_CORE_READ(tcp, bytes_received);

	life->sent_bytes = sent < numbered ? sent : numbered;
	life->received_bytes = received ? received - got_fin : 0;
	life->round_trip_ns = BPF_CORE_READ(tcp, srtt_us) * 1000ULL / 8;
	life->retransmits = BPF_CORE_READ(tcp, total_retrans);
}

static __always_inline enum tcp_ending ending_of(int old_state, int result)
{
	if (result)
		return ENDING_ERROR;
	if (old_state == TCP_FIN_WAIT1 || old_state == TCP_FIN_WAIT2 || old_state == TCP_CLOSING)
		return ENDING_CLOSED;
	return old_state == TCP_LAST_ACK ? ENDING_PEER_CLOSED : ENDING_ABORTED;
}

/* The head is the connection's own at first. Returns whether the user wants it. */
static __noinline bool describe(const struct sock *sk, struct tcp_life *life)
{
	if (!read_wanted_flow(sk, &life->flow))
		return false;

	u64 now_ns = bpf_ktime_get_ns();

	life->duration_ns = life->head.time_ns ? now_ns - life->head.time_ns : 0;
	life->head.time_ns = now_ns;
	life->result = -READ_TYPED((struct sock___error *)sk, sk_err);
	life->is_accepted = tcp_was_accepted(sk);
	read_totals(sk, life);
	return true;
}

static __noinline int note_closing(const struct sock *sk)
{
	u64 address = (u64)sk;
	const struct connection *known = bpf_map_lookup_elem(&connections, &address);
	struct tcp_life life = {};

	if (!known || !known->is_target || !is_recording())
		return 0;
	life.head = known->owner;
	life.connect_ns = known->connect_ns;
	life.stack = event_stack_kept(address);
	life.ending = ENDING_UNDER_WAY;
	if (describe(sk, &life))
		bpf_map_update_elem(&closing, &address, &life, BPF_ANY);
	return 0;
}

static __noinline int note_end(const struct sock *sk, int old_state)
{
	u64 address = (u64)sk;
	const struct connection *known = bpf_map_lookup_elem(&connections, &address);
	bool has_owner = known && known->has_owner, is_stranger = has_owner && !known->is_target;
	struct tcp_life life = {};

	life.stack = event_stack_claim(address);
	if (known) {
		life.head = known->owner;
		life.connect_ns = known->connect_ns;
		bpf_map_delete_elem(&connections, &address);
	}
	if (is_stranger)
		return 0;

	/* After the run, whoever deletes it prints it: this, or user space. */
	bool was_closing = config.only_targets && !bpf_map_delete_elem(&closing, &address);

	if (!(was_closing || is_recording()) || !describe(sk, &life))
		return 0;
	life.ending = ending_of(old_state, life.result);

	bool awaits_close = !has_owner && !(READ_TYPED(sk, __sk_common.skc_flags) & 1 << SOCK_DEAD);

	if (awaits_close && !bpf_map_update_elem(&unowned, &address, &life, BPF_NOEXIST))
		return 0;
	if (has_owner || !config.only_targets)
		event_send(&life, sizeof(life));
	else if (awaits_close)
		loss_add(LOSS_UNPAIRED, 1);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int old_state, int new_state)
{
	u64 address = (u64)sk;

	if (READ_TYPED(sk, sk_protocol) != IPPROTO_TCP || old_state == new_state)
		return 0;
	/* Only a system call on the socket, or its last close, makes these three changes. */
	if (new_state == TCP_SYN_SENT || new_state == TCP_FIN_WAIT1 || new_state == TCP_LAST_ACK) {
		if (note_caller(address, new_state == TCP_SYN_SENT))
			event_stack_keep(ctx, address);
		if (config.only_targets && new_state != TCP_SYN_SENT)
			note_closing(sk);
	} else if (new_state == TCP_ESTABLISHED) {
		note_established(address, old_state);
	} else if (new_state == TCP_CLOSE && old_state != TCP_LISTEN && old_state != TCP_SYN_RECV) {
		note_end(sk, old_state);
	}
	return 0;
}

/* A socket that has already ended is destroyed within its last close. */
SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_destroy, const struct sock *sk)
{
	u64 address = (u64)sk;
	struct tcp_life *life = bpf_map_lookup_elem(&unowned, &address);

	if (!life)
		return 0;
	if (name_owner(&life->head, current_task_untyped())) {
		event_stack_take(ctx, &life->stack);
		event_send(life, sizeof(*life));
	}
	bpf_map_delete_elem(&unowned, &address);
	return 0;
}

/* At the end of the run, for those that are still open. */
SEC("iter/task_file")
int find_holders(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task;
	u64 address = iterator_socket(ctx, &task);

	if (!address)
		return 0;

	const struct tcp_life *found = bpf_map_lookup_elem(&unowned, &address);

	if (!found)
		return 0;

	struct tcp_life life = *found;

	if (name_owner(&life.head, task) && !bpf_map_delete_elem(&unowned, &address))
		event_send(&life, sizeof(life));
	return 0;
}
