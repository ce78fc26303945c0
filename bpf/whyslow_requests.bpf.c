/* whyslow's trigger for slow requests. */
#include "bpf/lib/path/trigger.bpf.h"
#include "bpf/lib/net/requests.bpf.h"

/* A turn is known to be over only later, and by then its thread has moved on. */
#define JUST_NOW_NS 1000000

static __always_inline void request_ended(struct connection *connection, u64 sk,
					  struct request *request, enum request_ending ending,
					  u64 end_ns)
{
	if (ending >= REQUEST_STREAM)
		return;

	struct trigger *trigger = trigger_begin(request->began_ns, end_ns);

	if (!trigger)
		return;
	if (ending == REQUEST_UNREAD)
		request->protocol = REQLAT_UNREAD;
	trigger->read_ns += request->queued_ns;
	trigger->service = connection->service;
	trigger->socket = sk;
	trigger->group = reqlat_group__of(connection->endpoint, request, true);
	trigger->is_aborted = ending != REQUEST_ANSWERED;
	trigger->tgid = connection->tgid;
	trigger->tid = connection->tid;
	trigger->run = current_run();
	if (bpf_ktime_get_ns() < end_ns + JUST_NOW_NS)
		trigger->has_run = task_tid_of(current_task_untyped(), false) == connection->tid;
	trigger_send(trigger);
}
