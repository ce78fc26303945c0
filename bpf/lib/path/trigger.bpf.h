/* Tells libtrace/path/spans.c of a slow span, at once: the recorder does not stop for it. */
#pragma once

#include "bpf/abi/path/trigger.h"
#include "bpf/lib/kern/task.bpf.h"

#define TRIGGER_RING_BYTES (512 << 10)

DEFINE_RING(triggers, TRIGGER_RING_BYTES);
DEFINE_MAP(spans_seen, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 1, 0);

const volatile __u64 slower_ns;
volatile struct trigger_control trigger_control;

static __always_inline u32 current_run(void)
{
	struct task_struct *task = current_task_untyped();

	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/* NULL for a span that was not slow, or if there is no room. */
static __always_inline struct trigger *trigger_begin(u64 began_ns, u64 end_ns)
{
	u64 *seen = array_at(&spans_seen, 0);

	if (seen)
		__sync_fetch_and_add(seen, 1);
	if (end_ns < began_ns + slower_ns)
		return NULL;

	struct trigger *trigger = bpf_ringbuf_reserve(&triggers, sizeof(*trigger), 0);

	if (!trigger) {
		__sync_fetch_and_add(&trigger_control.dropped, 1);
		__sync_fetch_and_add(&trigger_control.dropped_ns, end_ns - began_ns);
		return NULL;
	}
	__builtin_memset(trigger, 0, sizeof(*trigger));
	trigger->began_ns = trigger->read_ns = began_ns;
	trigger->end_ns = end_ns;
	return trigger;
}

static __always_inline void trigger_send(struct trigger *trigger)
{
	u64 backlog = bpf_ringbuf_query(&triggers, BPF_RB_AVAIL_DATA), flags = 0;

	if (trigger_control.is_quiet)
		flags = backlog >= TRIGGER_RING_BYTES / 8 &&
					backlog % (TRIGGER_RING_BYTES / 8) < 2 * sizeof(*trigger)
				? BPF_RB_FORCE_WAKEUP
				: BPF_RB_NO_WAKEUP;
	bpf_ringbuf_submit(trigger, flags);
}
