/* Counts the hits of each probe. */
#include "bpf/lib/hist/hist.bpf.h"
#include "bpf/lib/probe/probe.bpf.h"

/* By function. User space sizes it. */
DEFINE_MAP(probe_counts, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 1, 0);

static __always_inline bool probe_record(struct probe_hit *hit, u64 *token)
{
	/* Services come and go, and the histograms' store forgets its groups at each report. */
	if (filter_config.per_service) {
		/* Not 0: adding that compiles to an atomic OR, which needs Linux 5.12. */
		hist_record(service_key_current(), hit->function, NULL, 1);
		return false;
	}

	u64 *count = array_at(&probe_counts, hit->function);

	/* Atomic, because a user probe's program can be preempted by another. */
	if (count)
		__sync_fetch_and_add(count, 1);
	return false;
}
