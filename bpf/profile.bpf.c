/* Counts the stack that each timer sample lands in. */
#include "bpf/lib/filter.bpf.h"
#include "bpf/lib/stacks.bpf.h"

SEC("perf_event")
int on_sample(void *ctx)
{
	if (is_recording() && filter_accepts_current())
		stack_record(ctx, STACK_FROM_INTERRUPT, 1, 0);
	return 0;
}
