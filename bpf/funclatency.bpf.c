/* Records how long each call, or each span from one probe to another, takes. */
#include "bpf/lib/hist/hist.bpf.h"
#include "bpf/lib/probe/probe.bpf.h"

/* A group is the function's number, above the process's. */
const volatile bool by_function, by_process;

static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	u64 group = by_function ? hit->function << 32 : 0;

	if (by_process)
		group |= task_tgid_of(current_task_untyped(), false);
	hist_record(service_key_current(), group, NULL, hit->duration_ns);
	return false;
}
