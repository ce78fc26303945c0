/* Each disk, and the host's stalls for I/O. */
#include <math.h>
#include <string.h>

#include "libtrace/base/macros.h"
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
	WEIGHTED_MS
};

static void add_disk_latency(const struct evidence *evidence, struct resource *disk)
{
	double p99 = NAN;

	VEC_FOR_EACH(&evidence->disks, traced) {
		if (strcmp(traced->name, disk->name) == 0)
			p99 = traced->p99_seconds;
	}
	ADD_FIGURE(disk, SATURATION, "p99_latency", UNIT_SECONDS, p99,
		   evidence->untraced ?: "no requests of its own");
}

/* Partitions are not in /sys/block, and a device with no medium has no size. */
static bool is_disk(const struct evidence *evidence, const char *name)
{
	return sysfs__number(evidence->root, "block", name, "size") > 0;
}

static double mean_outstanding(const struct evidence *evidence, const char *name)
{
	return RATE(PROC_DISKSTATS, name, WEIGHTED_MS) / 1000;
}

/* The average number of threads that wait for I/O, beyond all the requests under way. */
static double threads_without_request(const struct evidence *evidence)
{
	double threads = evidence->blocked_threads / evidence->looks;

	VEC_FOR_EACH(&evidence->after.files[PROC_DISKSTATS].rows, row) {
		if (is_disk(evidence, row->name))
			threads -= fmax(mean_outstanding(evidence, row->name), 0);
	}
	return fmax(threads, 0);
}

/*
 * The average number of requests behind another: while a disk is busy, one is not. A disk has
 * only so many requests, and its counters leave out the threads that wait for a free one.
 */
static double mean_queued(const struct evidence *evidence, const char *name, double busy)
{
	double outstanding = mean_outstanding(evidence, name);
	double room = sysfs__number(evidence->root, "block", name, "queue/nr_requests");
	double queued = outstanding < busy ? 0 : outstanding - busy;

	return outstanding >= FULL_SHARE * room ? queued + threads_without_request(evidence)
						: queued;
}

static void assess_disk(const struct evidence *evidence, struct checklist *list, const char *name)
{
	struct resource *disk = checklist__add(list, "disk", name);
	double requests =
		GROWTH(PROC_DISKSTATS, name, READS) + GROWTH(PROC_DISKSTATS, name, WRITES);
	double request_ms =
		GROWTH(PROC_DISKSTATS, name, READ_MS) + GROWTH(PROC_DISKSTATS, name, WRITE_MS);
	double mean_seconds = requests == 0 ? 0 : request_ms / requests / 1000;
	double sectors = RATE(PROC_DISKSTATS, name, SECTORS_READ) +
			 RATE(PROC_DISKSTATS, name, SECTORS_WRITTEN);
	double busy = RATE(PROC_DISKSTATS, name, BUSY_MS) / 1000;
	double outstanding = mean_outstanding(evidence, name);
	double errors = counters__value(&evidence->after.disk_errors, name, 0) -
			counters__value(&evidence->before.disk_errors, name, 0);
	/* A request is counted when it ends, so a hung disk would look idle. */
	double hung = MIN(counters__value(&evidence->before.files[PROC_DISKSTATS], name, IN_FLIGHT),
			  LEVEL(PROC_DISKSTATS, name, IN_FLIGHT));
	bool is_hung = hung > 0 && requests == 0 && outstanding == 0;
	bool has_requests = !isnan(sysfs__number(evidence->root, "block", name, "mq/0/nr_tags"));

	ADD_FIGURE(disk, UTILIZATION, "busy", UNIT_RATIO, busy > 1 ? 1 : busy);
	ADD_FIGURE(disk, UTILIZATION, "requests", UNIT_PER_SECOND,
		   requests / evidence__seconds(evidence));
	ADD_FIGURE(disk, UTILIZATION, "throughput", UNIT_BYTES_PER_SECOND, sectors * SECTOR_BYTES);
	ADD_FIGURE(disk, SATURATION, "outstanding", UNIT_COUNT, is_hung ? hung : outstanding,
		   .flag_from = is_hung ? ANY : 0);
	/* A fast device serves many requests at once, and none of them waits for another. */
	ADD_FIGURE(disk, SATURATION, "queued", UNIT_COUNT,
		   is_hung ? hung - 1 : mean_queued(evidence, name, busy),
		   .flag_from = mean_seconds >= SLOW_REQUEST_SECONDS ? QUEUED_ON_AVERAGE : 0);
	ADD_FIGURE(disk, SATURATION, "mean_latency", UNIT_SECONDS, is_hung ? NAN : mean_seconds,
		   "no request ended");
	add_disk_latency(evidence, disk);
	ADD_FIGURE(disk, ERRORS, "errors", UNIT_COUNT, errors, "only in the kernel's log", ANY);
	disk->is_idle = requests == 0 && !(outstanding > 0) && !resource__is_flagged(disk);
	if (errors > 0)
		disk->next = checklist__command(list, "dmesg | grep -F ", name, "");
	else if (has_requests && !is_hung)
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
	if (disks->err)
		ADD_FIGURE(all, UTILIZATION, "disks", UNIT_COUNT, NAN,
			   "cannot read /proc/diskstats");
	VEC_FOR_EACH(&disks->rows, row) {
		if (is_disk(evidence, row->name))
			assess_disk(evidence, list, row->name);
	}
}
