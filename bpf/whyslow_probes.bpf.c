/* whyslow's trigger for slow calls, and slow spans from one probe to another. */
#include "bpf/lib/path/trigger.bpf.h"
#include "bpf/lib/probe/probe.bpf.h"

static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	u64 now_ns = bpf_ktime_get_ns();
	struct trigger *trigger = trigger_begin(now_ns - hit->duration_ns, now_ns);

	if (!trigger)
		return false;
	trigger->service = service_key_current();
	trigger->function = hit->function;
	trigger->tgid = task_tgid_of(current_task_untyped(), false);
	trigger->tid = task_tid_of(current_task_untyped(), false);
	trigger->run = current_run();
	trigger->has_run = true;
	trigger_send(trigger);
	return false;
}
