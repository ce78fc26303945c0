/* Counts the stack that each sample of a timer, or of another event, lands in. */
#include "bpf/abi/stacks/time_tag.h"
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/stacks/stacks.bpf.h"

struct bpf_perf_event_data {
	__u64 sample_period;
} __attribute__((preserve_access_index));

/* A sample counts as the events that it stands for, which vary when a frequency is set. */
const volatile bool counts_events;
const volatile bool tags_time;

static __always_inline void record_sample(struct bpf_perf_event_data *ctx, u64 tag)
{
	if (!is_recording() || !filter_accepts_current())
		return;
	if (tags_time) {
		u64 slot = (bpf_ktime_get_ns() - recording.start_ns) / TIME_TAG_SLOT_NS;

		tag = TIME_TAG(TIME_TAG_FIRST_SLOT + slot, bpf_get_smp_processor_id());
	}
	stack_record(ctx, STACK_FROM_INTERRUPT, counts_events ? ctx->sample_period : 1, tag);
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *ctx)
{
	record_sample(ctx, 0);
	return 0;
}

/* The second event of a ratio. */
SEC("perf_event")
int on_divisor(struct bpf_perf_event_data *ctx)
{
	record_sample(ctx, 1);
	return 0;
}
