#include "libtrace/use/cgroup_reading.h"

#include <fcntl.h>
#include <math.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"

/* v1 gives no limit as the largest number of whole pages. */
#define V1_NO_LIMIT_FROM 0x1p62

/* The row is "" in a file of bare numbers. */
static double number_at(int fd, const char *file, const char *row, unsigned int index)
{
	OWNED_COUNTERS struct counters counters = {};

	counters__read(&counters, fd, file, *row ? COUNTERS_NAMED : COUNTERS_BARE);
	return counters__value(&counters, row, index);
}

static double number(int fd, const char *file, const char *row)
{
	return number_at(fd, file, row, 0);
}

static void read_cpu(int fd, bool is_v1, double *values)
{
	values[VALUE_HITS] = number(fd, "cpu.stat", "nr_throttled");
	if (is_v1) {
		/* No quota is -1, which is read as no number. */
		values[VALUE_LIMIT] =
			number(fd, "cpu.cfs_quota_us", "") / number(fd, "cpu.cfs_period_us", "");
		values[VALUE_USED] = number(fd, "cpuacct.usage", "") / 1e9;
		values[VALUE_THROTTLED_SECONDS] = number(fd, "cpu.stat", "throttled_time") / 1e9;
	} else {
		values[VALUE_LIMIT] = number(fd, "cpu.max", "") / number_at(fd, "cpu.max", "", 1);
		values[VALUE_USED] = number(fd, "cpu.stat", "usage_usec") / 1e6;
		values[VALUE_THROTTLED_SECONDS] = number(fd, "cpu.stat", "throttled_usec") / 1e6;
	}
}

static void read_memory(int fd, bool is_v1, double *values)
{
	if (is_v1) {
		double limit = number(fd, "memory.limit_in_bytes", "");

		values[VALUE_LIMIT] = limit >= V1_NO_LIMIT_FROM ? INFINITY : limit;
		values[VALUE_USED] = number(fd, "memory.usage_in_bytes", "");
		/* Where swap is limited too, a charge fails there first. */
		values[VALUE_HITS] = number(fd, "memory.failcnt", "") +
				     fmax(number(fd, "memory.memsw.failcnt", ""), 0);
		values[VALUE_OOM_KILLS] = number(fd, "memory.oom_control", "oom_kill");
		return;
	}
	values[VALUE_LIMIT] = fmin(number(fd, "memory.max", ""), number(fd, "memory.high", ""));
	values[VALUE_USED] = number(fd, "memory.current", "");
	values[VALUE_HITS] = number(fd, "memory.events.local", "high") +
			     number(fd, "memory.events.local", "max");
	values[VALUE_HITS_WITH_BELOW] =
		number(fd, "memory.events", "high") + number(fd, "memory.events", "max");
	values[VALUE_OOM_KILLS] = number(fd, "memory.events.local", "oom_kill");
	values[VALUE_OOM_KILLS_WITH_BELOW] = number(fd, "memory.events", "oom_kill");
}

/* Without the second file, a refusal counts only where the fork was, whosever limit it met. */
static void read_pids(int fd, double *values)
{
	values[VALUE_LIMIT] = number(fd, "pids.max", "");
	values[VALUE_USED] = number(fd, "pids.current", "");
	values[VALUE_HITS_WITH_BELOW] = number(fd, "pids.events", "max");
	values[VALUE_HITS] =
		fmin(number(fd, "pids.events.local", "max"), values[VALUE_HITS_WITH_BELOW]);
}

struct cgroup_reading *cgroup_readings__take(const struct cgroup_lineage *lineage,
					     enum cgroup_controller controller)
{
	struct cgroup_reading *readings =
		mem__alloc(lineage->relatives.count + 1, sizeof(*readings));

	for (size_t i = 0; i < lineage->relatives.count; i++) {
		OWNED_FD int fd = open(lineage->relatives.items[i].path, O_PATH | O_CLOEXEC);
		double *values = readings[i].values;

		for (enum cgroup_value value = 0; value < CGROUP_VALUES; value++)
			values[value] = NAN;
		if (controller == CONTROLLER_CPU ||
		    (controller == CONTROLLER_CPUACCT && lineage->is_v1))
			read_cpu(fd, lineage->is_v1, values);
		else if (controller == CONTROLLER_MEMORY)
			read_memory(fd, lineage->is_v1, values);
		else if (controller == CONTROLLER_PIDS)
			read_pids(fd, values);
	}
	return readings;
}
