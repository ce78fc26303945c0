/* Each disk, and the host's stalls for I/O. */
#include <math.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

#define SLOW_REQUEST_SECONDS 0.001
#define FULL_SHARE 0.5
#define SECTOR_BYTES 512

/* The columns of /proc/diskstats, as the kernel's iostats.rst gives them. */
enum {
	READS,
	SECTORS_READ = 2,
	READ_MS,
	WRITES,
	SECTORS_WRITTEN = 6,
	WRITE_MS,
	IN_FLIGHT,
	BUSY_MS,
	WEIGHTED_MS,
	DISCARDS,
	DISCARD_MS = 14,
	FLUSH_MS = 16,
};

static const char not_counted[] = "queue/iostats is off";

/* What a disk did. The requests, and their mean and percentile, are of one population. */
struct disk_work {
	bool is_counted; /* by the kernel */
	double requests_per_second, mean_seconds, p99_seconds;
	double outstanding;
	double errors;
};

/* Partitions are not in /sys/block, and a device with no medium has no size. */
static bool is_disk(const struct evidence *evidence, const char *name)
{
	return sysfs__number(evidence->root, "block", name, "size") > 0;
}

/* NVMe's disks that have none of their own are given those of their paths. */
static bool has_requests(const struct evidence *evidence, const char *name)
{
	return text__starts_with(name, "nvme") ||
	       !isnan(sysfs__number(evidence->root, "block", name, "mq/0/nr_tags"));
}

/* NULL if its requests were not traced. */
static const struct traced_disk *find_traced(const struct evidence *evidence, const char *name)
{
	VEC_FOR_EACH(&evidence->disks, traced) {
		if (strcmp(traced->name, name) == 0)
			return has_requests(evidence, name) ? traced : NULL;
	}
	return NULL;
}

static bool is_counted(const struct evidence *evidence, const char *name)
{
	if (counters__value(&evidence->before.disks, name, DISK_KEEPS_STATISTICS) != 0 &&
	    counters__value(&evidence->after.disks, name, DISK_KEEPS_STATISTICS) != 0)
		return true;
	/* Some drivers that make no requests count whatever the setting is. */
	return !has_requests(evidence, name) &&
	       GROWTH(PROC_DISKSTATS, name, READS) + GROWTH(PROC_DISKSTATS, name, WRITES) > 0;
}

/* Old kernels lack the last columns. */
static double growth_or_0(const struct evidence *evidence, const char *name, unsigned int column)
{
	return fmax(GROWTH(PROC_DISKSTATS, name, column), 0);
}

static struct disk_work work_of(const struct evidence *evidence, const char *name)
{
	const struct traced_disk *traced = find_traced(evidence, name);
	struct disk_work work = { is_counted(evidence, name), NAN, NAN, NAN, NAN, NAN };
	double requests = NAN, seconds = NAN, window_seconds = evidence__seconds(evidence);

	if (work.is_counted) {
		requests = GROWTH(PROC_DISKSTATS, name, READS) +
			   GROWTH(PROC_DISKSTATS, name, WRITES) +
			   growth_or_0(evidence, name, DISCARDS);
		seconds = (GROWTH(PROC_DISKSTATS, name, READ_MS) +
			   GROWTH(PROC_DISKSTATS, name, WRITE_MS) +
			   growth_or_0(evidence, name, DISCARD_MS)) /
			  1000;
		/* A flush's time is also in that of the write that asked for it. */
		work.outstanding = (GROWTH(PROC_DISKSTATS, name, WEIGHTED_MS) -
				    growth_or_0(evidence, name, FLUSH_MS)) /
				   1000 / window_seconds;
		if (work.outstanding < 0)
			work.outstanding = 0;
	}
	/* The driver's count also has the replies to queries, so it can only rule errors out. */
	if (counters__value(&evidence->after.disks, name, DISK_ODD_REPLIES) ==
	    counters__value(&evidence->before.disks, name, DISK_ODD_REPLIES))
		work.errors = 0;
	if (traced) {
		requests = traced->requests;
		window_seconds = evidence->traced_seconds;
		work.p99_seconds = traced->p99_seconds;
		work.errors = traced->failures;
		seconds = traced->seconds;
		if (!work.is_counted)
			work.outstanding = seconds / window_seconds;
	}
	work.requests_per_second = requests / window_seconds;
	work.mean_seconds = requests == 0 ? 0 : seconds / requests;
	return work;
}

/* The average number of threads that wait for I/O, beyond all the requests under way. */
static double threads_without_request(const struct evidence *evidence)
{
	double threads = evidence->blocked_threads / evidence->looks;

	VEC_FOR_EACH(&evidence->after.files[PROC_DISKSTATS].rows, row) {
		if (is_disk(evidence, row->name))
			threads -= fmax(work_of(evidence, row->name).outstanding, 0);
	}
	return fmax(threads, 0);
}

/*
 * The average number of requests behind another: while a disk is busy, one is not. A disk has
 * only so many requests, and its counters leave out the threads that wait for a free one.
 */
static double mean_queued(const struct evidence *evidence, const char *name, double outstanding,
			  double busy)
{
	double room = sysfs__number(evidence->root, "block", name, "queue/nr_requests");
	double queued = outstanding < busy ? 0 : outstanding - busy;

	return outstanding >= FULL_SHARE * room ? queued + threads_without_request(evidence)
						: queued;
}

static void assess_disk(const struct evidence *evidence, struct checklist *list, const char *name)
{
	struct resource *disk = checklist__add(list, "disk", name);
	struct disk_work work = work_of(evidence, name);
	const char *uncounted = work.is_counted ? NULL : not_counted;
	const char *untraced =
		has_requests(evidence, name) ? evidence->untraced : "no requests of its own";
	double sectors = RATE(PROC_DISKSTATS, name, SECTORS_READ) +
			 RATE(PROC_DISKSTATS, name, SECTORS_WRITTEN);
	double busy = uncounted ? NAN : RATE(PROC_DISKSTATS, name, BUSY_MS) / 1000;
	/* A request is counted when it ends, so a hung disk would look idle. */
	double hung = MIN(counters__value(&evidence->before.files[PROC_DISKSTATS], name, IN_FLIGHT),
			  LEVEL(PROC_DISKSTATS, name, IN_FLIGHT));
	bool is_hung = hung > 0 && work.requests_per_second == 0 && work.outstanding == 0;

	ADD_FIGURE(disk, UTILIZATION, "busy", UNIT_RATIO, busy > 1 ? 1 : busy, uncounted);
	ADD_FIGURE(disk, UTILIZATION, "requests", UNIT_PER_SECOND, work.requests_per_second,
		   uncounted);
	ADD_FIGURE(disk, UTILIZATION, "throughput", UNIT_BYTES_PER_SECOND,
		   uncounted ? NAN : sectors * SECTOR_BYTES, uncounted);
	ADD_FIGURE(disk, SATURATION, "outstanding", UNIT_COUNT, is_hung ? hung : work.outstanding,
		   uncounted, is_hung ? ANY : 0);
	/* A fast device serves many requests at once, and none of them waits for another. */
	ADD_FIGURE(disk, SATURATION, "queued", UNIT_COUNT,
		   is_hung ? hung - 1 : mean_queued(evidence, name, work.outstanding, busy),
		   uncounted, work.mean_seconds >= SLOW_REQUEST_SECONDS ? QUEUED_ON_AVERAGE : 0);
	ADD_FIGURE(disk, SATURATION, "mean_latency", UNIT_SECONDS,
		   is_hung ? NAN : work.mean_seconds, uncounted ?: "no request ended");
	ADD_FIGURE(disk, SATURATION, "p99_latency", UNIT_SECONDS, work.p99_seconds,
		   find_traced(evidence, name) ? "no request ended" : untraced);
	ADD_FIGURE(disk, ERRORS, "errors", UNIT_COUNT, work.errors, "only in the kernel's log",
		   ANY);
	disk->is_idle = work.requests_per_second == 0 && !(work.outstanding > 0) &&
			!resource__is_flagged(disk);
	if (work.errors > 0)
		disk->next = checklist__command(list, "dmesg | grep -F ", name, "");
	else if (has_requests(evidence, name) && !is_hung)
		disk->next = checklist__command(list, "biolatency -DQ -d ", name, " 5 1");
	else
		disk->next = "tstates 5 1";
	if (busy >= BUSY_SHARE || resource__is_flagged(disk))
		disk->top[0] = top__processes(evidence, list, NULL, USAGE_DISK_BYTES);
}

void assess__storage(const struct evidence *evidence, struct checklist *list)
{
	const struct counters *disks = &evidence->after.files[PROC_DISKSTATS];
	struct resource *all = checklist__add(list, "io", NULL);

	assess__pressure(evidence, all, PRESSURE_IO, 0);
	ADD_FIGURE(all, SATURATION, "untimed_requests", UNIT_COUNT, evidence->untimed_requests,
		   .is_left_out = evidence->untimed_requests == 0);
	ADD_FIGURE(all, UTILIZATION, "disks", UNIT_COUNT, NAN, "cannot read /proc/diskstats",
		   .is_left_out = !disks->err);
	VEC_FOR_EACH(&disks->rows, row) {
		if (is_disk(evidence, row->name))
			assess_disk(evidence, list, row->name);
	}
}
