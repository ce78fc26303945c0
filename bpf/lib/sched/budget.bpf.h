/*
 * Keeps stack walks to about 2% of each CPU. Within that, every wait gets its stack. Past it, waits
 * shorter than a threshold are sampled in proportion to their length, and the threshold rises with
 * the overdraft, up to 1 ms.
 */
#pragma once

#include "bpf/lib/base.bpf.h"

#define BUDGET_RATIO 50
/* Unused budget is kept for this long, so that a burst is not sampled. */
#define BUDGET_SAVINGS_NS 500000000ULL
#define BUDGET_MAX_THRESHOLD_NS 1000000ULL
#define BUDGET_OVERDRAFT_PER_THRESHOLD 128
#define BUDGET_MAX_OVERDRAFT_NS (BUDGET_MAX_THRESHOLD_NS * BUDGET_OVERDRAFT_PER_THRESHOLD)

struct cpu_budget {
	u64 paid_until_ns;
};

/* How much of a thread's short waits remains until its next sample; 0 before the first. */
struct sampling_credit {
	u64 ns;
};

static __always_inline void budget_charge(struct cpu_budget *budget, u64 began_ns)
{
	u64 now_ns = bpf_ktime_get_ns(), paid_until_ns = budget->paid_until_ns;

	if (paid_until_ns + BUDGET_SAVINGS_NS < now_ns)
		paid_until_ns = now_ns - BUDGET_SAVINGS_NS;
	paid_until_ns += (now_ns - began_ns) * BUDGET_RATIO;
	if (paid_until_ns > now_ns + BUDGET_MAX_OVERDRAFT_NS)
		paid_until_ns = now_ns + BUDGET_MAX_OVERDRAFT_NS;
	budget->paid_until_ns = paid_until_ns;
}

static __always_inline u64 random_below(u64 limit)
{
	return bpf_get_prandom_u32() * limit >> 32;
}

/* What remains of a gap at a random moment, so that a thread's first wait is weighed like any. */
static __always_inline u64 first_gap(u64 threshold_ns)
{
	u64 a = random_below(threshold_ns), b = random_below(threshold_ns);

	return bpf_get_prandom_u32() & 1 ? a / 2 : threshold_ns / 2 + (a < b ? a : b);
}

/*
 * The weight to record for a wait, which on average is its length; 0 to skip it. Samples lie at
 * random gaps along a thread's own short waits and each weighs one gap, so unlike independent
 * draws they leave the thread's total within one gap of the truth.
 */
static __always_inline u64 budget_weigh(const struct cpu_budget *budget,
					struct sampling_credit *credit, u64 length_ns, u64 now_ns)
{
	s64 threshold_ns = (s64)(budget->paid_until_ns - now_ns);

	if (threshold_ns <= 0)
		return length_ns;
	threshold_ns = (u64)threshold_ns / BUDGET_OVERDRAFT_PER_THRESHOLD;
	if (length_ns >= (u64)threshold_ns || length_ns >= BUDGET_MAX_THRESHOLD_NS)
		return length_ns;

	u64 remaining_ns = credit->ns ?: 1 + first_gap(threshold_ns), weight = 0;

	/* A gap is at least half the threshold, so two cover any short wait. */
	for (int i = 0; i < 2 && remaining_ns + weight <= length_ns; i++)
		weight += threshold_ns / 2 + 1 + random_below(threshold_ns);
	credit->ns = remaining_ns + weight - length_ns;
	return weight;
}
