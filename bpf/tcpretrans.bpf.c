/* TCP retransmissions, as events or as totals by flow. libtrace/net/retransmits.c is its reader. */
#define EVENT_RING_BYTES (1 << 20)
#define EVENTS_ARE_URGENT /* a socket's owner is looked for while it still has one */

#include "vmlinux/regs.h"

#include "bpf/abi/net/retransmit.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/net/accepted.bpf.h"
#include "bpf/lib/net/flow.bpf.h"
#include "bpf/lib/net/socket_owner.bpf.h"

#include <bpf/bpf_endian.h>

#define EAGAIN 11
#define ENOMEM 12
#define EBUSY 16
#define EINVAL 22
#define EHOSTUNREACH 113

const volatile struct retransmit_config retransmit_config;

DEFINE_MAP(retransmit_flows, BPF_MAP_TYPE_HASH, struct retransmit_flow_key,
	   struct retransmit_flow_value, 1, 0);

/* What found no room in the ring or the map. */
struct retransmit_totals retransmits_lost;
__u64 failed_segments_seen;

static const struct retransmit_flow_value fresh_flow;

static __always_inline void read_socket(const struct sock *sk, struct retransmit_event *event)
{
	read_flow(&sk->__sk_common, BPF_CORE_READ(sk, __sk_common.skc_family), sk, &event->flow);
	event->state = BPF_CORE_READ(sk, __sk_common.skc_state);
}

static __always_inline void add_event(struct retransmit_totals *totals,
				      const struct retransmit_event *event)
{
	u64 kind = event->kind;

	OPAQUE(kind);
	if (kind < RETRANSMIT_KINDS)
		__sync_fetch_and_add(&totals->segments[kind], event->segments);
	__sync_fetch_and_add(&totals->events, 1);
	__sync_fetch_and_add(&totals->failed, event->failed);
}

static __always_inline bool count_event(const struct retransmit_event *event)
{
	struct retransmit_flow_key key = { .flow = event->flow, .socket = event->socket };
	struct retransmit_flow_value *value = bpf_map_lookup_elem(&retransmit_flows, &key);

	if (!value) {
		bpf_map_update_elem(&retransmit_flows, &key, &fresh_flow, BPF_NOEXIST);
		value = bpf_map_lookup_elem(&retransmit_flows, &key);
	}
	if (!value)
		return false;
	add_event(&value->totals, event);
	value->owner = event->owner;
	value->state = event->state;
	value->last_ns = event->time_ns;
	return true;
}

static __always_inline bool send_event(void *ctx, struct retransmit_event *event)
{
	const u32 stack_size = RETRANSMIT_MAX_FRAMES * sizeof(u64);

	if (!retransmit_config.stacks)
		return event_send(event, sizeof(*event));

	struct retransmit_event *record = event_reserve(sizeof(*event) + stack_size);

	if (!record)
		return false;
	*record = *event;

	long size = bpf_get_stack(ctx, record->frames, stack_size, 0);

	record->frame_count = size > 0 ? (u64)size / sizeof(u64) : 0;
	event_submit(record, sizeof(*event) + stack_size);
	return true;
}

static __always_inline void keep_only_server_port(const struct sock *sk,
						  struct retransmit_event *event)
{
	if (event->kind == RETRANSMIT_SYNACK || tcp_was_accepted(sk))
		event->flow = (struct flow){ .local_port = event->flow.local_port };
	else
		event->flow = (struct flow){ .remote_port = event->flow.remote_port };
}

static __always_inline int record_event(void *ctx, const struct sock *sk,
					struct retransmit_event *event)
{
	if (!is_recording() || !flow_passes(&retransmit_config.flows, &event->flow))
		return 0;
	if (retransmit_config.by_port)
		keep_only_server_port(sk, event);
	/* With no socket in its key, a port has room for any number of connections. */
	if (retransmit_config.by_port && !retransmit_config.only_targets &&
	    !filter_config.per_service)
		event->owner.is_settled = true;
	else
		socket_owner_ask(sk, &event->socket, &event->owner);
	if (retransmit_config.only_targets && event->owner.is_settled && !event->owner.is_target)
		return 0;
	event->time_ns = bpf_ktime_get_ns();
	if (retransmit_config.count ? count_event(event) : send_event(ctx, event))
		return 0;
	/* With its owner unknown it may be a bystander's, so it stays out of the totals. */
	if (retransmit_config.only_targets && !event->owner.is_target)
		loss_add(LOSS_EVENTS, 1);
	else
		add_event(&retransmits_lost, event);
	return 0;
}

static __always_inline enum retransmit_kind kind_of(const struct sock *sk, u8 state)
{
	const struct inet_connection_sock *connection = (const void *)sk;
	u8 congestion = BPF_CORE_READ_BITFIELD_PROBED(connection, icsk_ca_state);

	if (state == TCP_SYN_SENT)
		return RETRANSMIT_SYN;
	if (congestion == TCP_CA_Loss)
		return RETRANSMIT_TIMEOUT;
	/* The probe's timer stays pending while it runs, and may still be as recovery begins. */
	if (congestion != TCP_CA_Recovery &&
	    BPF_CORE_READ(connection, icsk_pending) == ICSK_TIME_LOSS_PROBE)
		return RETRANSMIT_PROBE;
	return RETRANSMIT_FAST;
}

/* With these the kernel gave up before it built a packet, and counted no retransmission. */
static __always_inline bool was_put_off(int err)
{
	return err == -EBUSY || err == -EAGAIN || err == -ENOMEM || err == -EINVAL ||
	       err == -EHOSTUNREACH;
}

static __always_inline int record_attempt(void *ctx, const struct sock *sk,
					  const struct sk_buff *skb, int err)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	struct retransmit_event event = {};

	if (was_put_off(err))
		return 0;
	read_socket(sk, &event);
	event.kind = kind_of(sk, event.state);
	event.sequence = BPF_CORE_READ(control, seq);
	event.segments = BPF_CORE_READ(control, tcp_gso_segs);
	event.failed = err ? event.segments : 0;
	if (err && event.flow.netns == retransmit_config.checked_netns)
		__sync_fetch_and_add(&failed_segments_seen, event.failed);
	return record_event(ctx, sk, &event);
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, const struct sock *sk, const struct sk_buff *skb)
{
	return record_attempt(ctx, sk, skb, retransmit_config.has_error_argument ? (int)ctx[2] : 0);
}

/* A tracepoint with no error argument fires only for a send that worked. */
SEC("fexit/__tcp_retransmit_skb")
int BPF_PROG(on_failed_send, const struct sock *sk, const struct sk_buff *skb, int segments,
	     int err)
{
	return err ? record_attempt(ctx, sk, skb, err) : 0;
}

/* The same where fexit cannot go. Calls can nest and change CPU, so their stack tells them apart.
 */

struct send_call {
	const struct sock *sk;
	const struct sk_buff *skb;
};

DEFINE_MAP(send_calls, BPF_MAP_TYPE_LRU_HASH, u64, struct send_call, 4096, 0);

SEC("kprobe")
int BPF_KPROBE(on_send, const struct sock *sk, const struct sk_buff *skb)
{
	struct send_call call = { sk, skb };
	u64 stack = PT_REGS_SP(ctx);

#ifdef __TARGET_ARCH_x86
	stack += sizeof(u64); /* as the return will leave it */
#endif
	bpf_map_update_elem(&send_calls, &stack, &call, BPF_ANY);
	return 0;
}

/* A part of a function may take other arguments than the whole does. */
static __always_inline bool is_resending(const struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	const struct tcp_sock *tcp = (const void *)sk;
	u32 first = BPF_CORE_READ(tcp, snd_una);

	return BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP &&
	       BPF_CORE_READ(control, end_seq) - first - 1 < BPF_CORE_READ(tcp, snd_nxt) - first;
}

SEC("kretprobe")
int BPF_KRETPROBE(on_send_return, int err)
{
	u64 stack = PT_REGS_SP(ctx);
	const struct send_call *entered = bpf_map_lookup_elem(&send_calls, &stack);

	if (!entered)
		return 0;

	struct send_call call = *entered;

	bpf_map_delete_elem(&send_calls, &stack);
	return err && is_resending(call.sk, call.skb) ? record_attempt(ctx, call.sk, call.skb, err)
						      : 0;
}

SEC("tp_btf/tcp_retransmit_synack")
int BPF_PROG(on_synack, const struct sock *listener, const struct request_sock *request)
{
	struct retransmit_event event = {
		.kind = RETRANSMIT_SYNACK,
		.segments = 1,
		.state = BPF_CORE_READ(request, __req_common.skc_state),
		.sequence = BPF_CORE_READ((const struct tcp_request_sock *)request, snt_isn),
	};

	/* The request's own family is its listener's, even for IPv4 on a dual-stack one. */
	read_flow(&request->__req_common, BPF_CORE_READ(request, rsk_ops, family), listener,
		  &event.flow);
	return record_event(ctx, listener, &event);
}

/* A loss probe that carries new data is no retransmission, and has no tracepoint. */

struct probe_start {
	const struct sock *sk;
	u32 next_sequence;
};

DEFINE_MAP(probe_starts, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct probe_start, 1, 0);

SEC("kprobe/tcp_send_loss_probe")
int BPF_KPROBE(on_loss_probe, const struct tcp_sock *sk)
{
	struct probe_start *start = array_at(&probe_starts, 0);

	if (start)
		*start = (struct probe_start){ (const void *)sk, BPF_CORE_READ(sk, snd_nxt) };
	return 0;
}

SEC("kretprobe/tcp_send_loss_probe")
int BPF_KRETPROBE(on_loss_probe_return)
{
	struct probe_start *start = array_at(&probe_starts, 0);

	if (!start || !start->sk)
		return 0;

	struct retransmit_event event = { .kind = RETRANSMIT_PROBE,
					  .sequence = start->next_sequence };
	const struct sock *sk = start->sk;

	start->sk = NULL;
	if (BPF_CORE_READ((const struct tcp_sock *)sk, snd_nxt) == event.sequence)
		return 0;
	read_socket(sk, &event);
	return record_event(ctx, sk, &event);
}
