/* Events without stacks, which spares loading the unwinder. */
#include "bpf/lib/probe/probe_events.bpf.h"

static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	struct probe_event *event = event_reserve(event_size());

	if (event) {
		event_fill(event, hit);
		event_submit(event, event_size());
	} else {
		event_drop();
	}
	return false;
}
