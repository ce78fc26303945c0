/* Requests' durations, as histograms and as events. libtrace/net/request_lines.c joins them. */
#define EVENT_RING_BYTES (1 << 20)

#include "bpf/abi/net/reqlat.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/hist/hist.bpf.h"
#include "bpf/lib/net/requests.bpf.h"

const volatile struct reqlat_config reqlat_config;

__noinline int record(u64 service, u64 group, u64 ns)
{
	hist_record(service, group, NULL, ns);
	return 0;
}

static __always_inline void name_peer(struct connection *connection, u64 sk,
				      struct slow_request *event)
{
	struct pid *peer = SOCKET_FIELD(sk, sk_peer_pid);

	if (!connection_is_current(connection, sk))
		return;
	if (!connection->is_unix) {
		read_flow((void *)sk, SOCKET_COMMON(sk, skc_family), (void *)sk, &event->flow);
	} else if (filter_config.pidns) {
		event->peer_tgid = pid_in_own_namespace((u64)peer);
	} else {
		struct upid *id = pid_at_level(peer, 0);

		event->peer_tgid = BPF_CORE_READ(id, nr);
	}
}

static __always_inline void send_event(struct connection *connection, u64 sk,
				       const struct request *request, u64 series, u64 end_ns)
{
	struct slow_request *event = event_reserve(sizeof(*event));

	if (!event) {
		event_drop();
		return;
	}
	__builtin_memset(event, 0, sizeof(*event));
	event->head.time_ns = end_ns;
	event->head.tgid = connection->tgid;
	event->head.tid = connection->tid;
	if (connection->tid && task_tid_of(current_task_untyped(), false) == connection->tid)
		task_comm(current_task_untyped(), event->head.comm);
	event->duration_ns = end_ns - request->began_ns;
	event->queued_ns = request->queued_ns;
	event->head.service = connection->service;
	event->group = reqlat_group__of(connection->endpoint, request, true);
	event->group.series = series;
	event->status = request->status;
	name_peer(connection, sk, event);
	event_submit(event, sizeof(*event));
}

static __always_inline void request_ended(struct connection *connection, u64 sk,
					  struct request *request, enum request_ending ending,
					  u64 end_ns)
{
	u64 series = ending >= REQUEST_STREAM		 ? SERIES_UNTIMED
		     : ending != REQUEST_ANSWERED	 ? SERIES_ABORTED
		     : request->outcome == OUTCOME_OK	 ? SERIES_SUCCEEDED
		     : request->outcome == OUTCOME_ERROR ? SERIES_FAILED
							 : SERIES_UNJUDGED;

	if (ending >= REQUEST_UNREAD)
		request->protocol = REQLAT_UNREAD + ending - REQUEST_UNREAD;
	if (end_ns < request->began_ns + request->queued_ns)
		end_ns = request->began_ns + request->queued_ns;
	if (reqlat_config.sends_events) {
		if (series != SERIES_UNTIMED &&
		    end_ns - request->began_ns >= reqlat_config.slower_ns)
			send_event(connection, sk, request, series, end_ns);
		return;
	}

	union reqlat_group group =
		reqlat_group__of(connection->endpoint, request, reqlat_config.per_op);

	group.series = series;
	record(connection->service, group.id, end_ns - request->began_ns);
	group.series = SERIES_QUEUED;
	if (request->queued_ns && series != SERIES_UNTIMED)
		record(connection->service, group.id, request->queued_ns);
}
