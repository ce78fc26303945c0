/* The traps cannot be sampled away, so once calls outrun their budget the probes have to go. */
#pragma once

#include "bpf/lib/leak/blocks.bpf.h"

#define CALL_CHARGE_NS (1000000000 / BUDGET_CALLS_PER_S)
/* A long trace has more to lose to a burst, so its overdraft grows by this part of its age. */
#define AGE_PARTS 32
#define MAX_EARNED_NS 8000000000

/* Wakes the thread that takes the probes out. */
DEFINE_RING(budget_alarm, 1 << 16);

static __always_inline bool tracks_calls(void)
{
	return is_recording() && !block_state.over_budget_ns;
}

/* Calls are charged before the trace begins too, which measures their rate. */
static __noinline void budget_charge_call(void)
{
	if (!block_config.has_budget || block_state.over_budget_ns || recording.end_ns)
		return;

	u64 start_ns = recording.start_ns, now_ns = bpf_ktime_get_ns();
	u64 earned_ns = start_ns && start_ns < now_ns ? (now_ns - start_ns) / AGE_PARTS : 0;

	if (block_state.spent_until_ns < now_ns)
		block_state.spent_until_ns = now_ns;
	__sync_fetch_and_add(&block_state.spent_until_ns, CALL_CHARGE_NS);
	if (block_state.spent_until_ns <=
	    now_ns + block_config.overdraft_ns +
		    (earned_ns < MAX_EARNED_NS ? earned_ns : MAX_EARNED_NS))
		return;
	block_state.over_budget_ns = now_ns;
	bpf_ringbuf_output(&budget_alarm, &now_ns, sizeof(now_ns), BPF_RB_FORCE_WAKEUP);
}
