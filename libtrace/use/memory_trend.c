#include "libtrace/use/memory_trend.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"

#define PARTS 3
#define LEAST_PART_SHARE 0.1
/* Each CPU holds back some of its changes to the counters. */
#define LEAST_STEADY_BYTES (1 << 20)

/* The lists of anonymous pages also hold tmpfs, and lack what was given up with MADV_FREE. */
static double unreclaimable_bytes(const struct cgroup_relative *relative, bool is_v1)
{
	static const char *const lists[] = { "active_anon", "inactive_anon", "unevictable" };
	static const char *const kernels[] = { "slab_unreclaimable", "kernel_stack", "pagetables",
					       "sock" };
	OWNED_MEM char *path = mem__printf("%s/memory.stat", relative->path);
	OWNED_COUNTERS struct counters stat = {};
	double bytes = 0;

	counters__read(&stat, AT_FDCWD, path, COUNTERS_NAMED);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		OWNED_MEM char *row = mem__printf("%s%s", is_v1 ? "total_" : "", lists[i]);

		bytes += counters__value(&stat, row, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
		bytes += fmax(counters__value(&stat, kernels[i], 0), 0);
	return bytes;
}

/* Makes room by dropping the inner point whose neighbours are closest, so the rest stay spread. */
static void drop_a_point(struct memory_trends *trends)
{
	uint64_t *times_ns = trends->times_ns;
	size_t at = 1;

	for (size_t i = 2; i + 1 < trends->count; i++) {
		if (times_ns[i + 1] - times_ns[i - 1] < times_ns[at + 1] - times_ns[at - 1])
			at = i;
	}
	trends->count--;
	memmove(times_ns + at, times_ns + at + 1, (trends->count - at) * sizeof(*times_ns));
	VEC_FOR_EACH(&trends->all, trend)
		memmove(trend->bytes + at, trend->bytes + at + 1,
			(trends->count - at) * sizeof(*trend->bytes));
}

void memory_trends__look(struct memory_trends *trends, const struct cgroup_lineage *lineage,
			 const struct cgroup_reading *first, uint64_t now_ns)
{
	for (size_t i = 0; !trends->count && i < lineage->relatives.count; i++) {
		const struct cgroup_relative *relative = &lineage->relatives.items[i];

		if (relative->relation == CGROUP_SELF || isfinite(first[i].values[VALUE_LIMIT]))
			VEC_PUSH(&trends->all, (struct memory_trend){ .relative = relative });
	}
	if (trends->count == TREND_POINTS)
		drop_a_point(trends);
	VEC_FOR_EACH(&trends->all, trend)
		trend->bytes[trends->count] = unreclaimable_bytes(trend->relative, lineage->is_v1);
	trends->times_ns[trends->count++] = now_ns;
}

static size_t nearest_point(const struct memory_trends *trends, uint64_t time_ns)
{
	size_t at = 0;

	while (at + 1 < trends->count &&
	       (trends->times_ns[at] + trends->times_ns[at + 1]) / 2 < time_ns)
		at++;
	return at;
}

static struct memory_growth growth_of(const struct memory_trends *trends, const double *bytes)
{
	size_t last = trends->count - 1;
	uint64_t window_ns = trends->times_ns[last] - trends->times_ns[0];
	double grown = bytes[last] - bytes[0];
	struct memory_growth growth = { bytes[last],
					grown < 0 ? 0 : grown * NSEC_PER_SEC / (double)window_ns,
					grown >= LEAST_STEADY_BYTES };

	for (size_t part = 1, from = 0; part <= PARTS; part++) {
		size_t to = nearest_point(trends, trends->times_ns[0] + window_ns / PARTS * part);

		growth.is_steady &= bytes[to] - bytes[from] >= LEAST_PART_SHARE * grown;
		from = to;
	}
	return growth;
}

struct memory_growth memory_trends__growth(const struct memory_trends *trends,
					   const struct cgroup_relative *relative)
{
	VEC_FOR_EACH(&trends->all, trend) {
		if (trend->relative == relative)
			return growth_of(trends, trend->bytes);
	}
	return (struct memory_growth){ NAN, NAN, false };
}
