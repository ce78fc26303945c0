/* The traps cannot be sampled away, so once calls outrun their budget the probes have to go. */
#pragma once

#include "bpf/lib/leak/blocks.bpf.h"

#define CALL_CHARGE_NS (1000000000 / BUDGET_CALLS_PER_S)

/* Wakes the thread that takes the probes out. */
DEFINE_RING(budget_alarm, 1 << 16);

/* The time by which the calls so far would be within the budget. */
static u64 budget_spent_until_ns;

static __always_inline bool tracks_calls(void)
{
	return is_recording() && !block_state.over_budget_ns;
}

static __noinline void budget_charge_call(void)
{
	if (!block_config.has_budget)
		return;

	u64 now_ns = bpf_ktime_get_ns();

	if (budget_spent_until_ns < now_ns)
		budget_spent_until_ns = now_ns;
	__sync_fetch_and_add(&budget_spent_until_ns, CALL_CHARGE_NS);
	if (budget_spent_until_ns <= now_ns + block_config.overdraft_ns)
		return;
	block_state.over_budget_ns = now_ns;
	bpf_ringbuf_output(&budget_alarm, &now_ns, sizeof(now_ns), BPF_RB_FORCE_WAKEUP);
}
