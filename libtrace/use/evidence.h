/* Everything that usecheck learns of a window, before it is turned into figures. */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/net/retransmit.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/kernel_log.h"
#include "libtrace/use/cgroup_reading.h"
#include "libtrace/use/disk_limits.h"
#include "libtrace/use/memory_trend.h"
#include "libtrace/use/service_sample.h"

enum source {
	PROC_STAT,
	PROC_MEMINFO,
	PROC_VMSTAT,
	PROC_DISKSTATS,
	PROC_NET_DEV,
	PROC_SNMP,
	PROC_NETSTAT,
	PRESSURE_CPU,
	PRESSURE_MEMORY,
	PRESSURE_IO,
	CGROUP_CPU_PRESSURE,
	CGROUP_MEMORY_PRESSURE,
	CGROUP_IO_PRESSURE,
	SOURCES,
};

enum {
	DISK_ODD_REPLIES, /* SCSI commands that did not simply succeed */
	DISK_KEEPS_STATISTICS,
	DISK_COLUMNS,
};

/* The kernel's counters at one moment. */
struct sample {
	uint64_t time_ns; /* monotonic */
	struct counters files[SOURCES];
	struct counters disks;	       /* from /sys, in the columns below */
	struct counters missed_frames; /* by interface */
	struct cgroup_reading *cgroups[CONTROLLERS];
	struct table processes;
	struct service_sample services; /* sample__take() leaves it empty */
};

struct traced_disk {
	char name[COUNTER_NAME_SIZE];
	double requests, seconds, p99_seconds, failures;
};

struct service_waits {
	const char *service;
	double seconds; /* for a CPU */
};

/* All zeroes is an empty one. */
struct evidence {
	const char *root;	   /* what /proc and /sys are under: "" but for tests */
	const char *cgroup;	   /* as the user named it, or NULL */
	const char *cgroup_option; /* that named it, such as "--unit" */
	bool per_service;
	struct pool strings;
	struct cgroup_family family;
	struct sample before, after;
	struct table members; /* the tgids in the cgroup and below it, at the end */
	struct disk_limits disk_limits;
	struct memory_trends memory_trends;

	/* Sums over some looks at /proc/stat. */
	double looks;
	double excess_threads;	/* runnable, beyond the number of CPUs */
	double blocked_threads; /* waiting for I/O */

	int log_err; /* why the kernel's log cannot be read */
	struct kernel_errors log;
	size_t old_errors; /* how many of them came before the window */

	const char *untraced;  /* why the rest is missing, or NULL */
	double traced_seconds; /* the samples lie a little later than this window */
	double run_queue_seconds, run_queue_p99_seconds;
	double untimed_waits, untimed_requests;
	VEC(struct traced_disk) disks;
	VEC(struct service_waits) service_waits; /* with per_service; a name may recur */
	bool knows_unwanted_frames;
	struct counters unwanted_frames; /* by interface, over a little more than the window */
	struct retransmit_summary retransmits;
};

void evidence__done(struct evidence *evidence);

/* A file that cannot be read leaves its error in the sample. */
void sample__take(struct sample *sample, const struct evidence *evidence);
void evidence__count_waiting_threads(struct evidence *evidence);
/* After each of the two samples, and now and then between them. */
void evidence__follow_limits(struct evidence *evidence, uint64_t now_ns);

double evidence__seconds(const struct evidence *evidence);
/* At the window's end. Both give NaN for what is missing, and the second for a counter's reset. */
double evidence__level(const struct evidence *evidence, enum source source, const char *name,
		       unsigned int index);
double evidence__growth(const struct evidence *evidence, enum source source, const char *name,
			unsigned int index);

/* The number in a file under /sys, or NaN. */
double sysfs__number(const char *root, const char *folder, const char *device, const char *file);
/* Whether a row of /proc/stat is one CPU's. */
bool is_cpu_row(const struct counter_row *row);
