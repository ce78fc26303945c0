/* Everything that usecheck learns of a window, before it is turned into figures. */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/model/retransmit.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/kernel_log.h"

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
	CGROUP_CPU_MAX,
	CGROUP_CPU_STAT,
	CGROUP_CPU_PRESSURE,
	CGROUP_MEMORY_MAX,
	CGROUP_MEMORY_CURRENT,
	CGROUP_MEMORY_EVENTS,
	CGROUP_MEMORY_PRESSURE,
	CGROUP_IO_MAX,
	CGROUP_IO_PRESSURE,
	CGROUP_PIDS_MAX,
	CGROUP_PIDS_CURRENT,
	CGROUP_PIDS_EVENTS,
	SOURCES,
};

/* The kernel's counters at one moment. */
struct sample {
	uint64_t time_ns; /* monotonic */
	struct counters files[SOURCES];
	struct counters disk_errors; /* by disk, where the driver counts them */
	struct table processes;
};

struct disk_latency {
	char name[COUNTER_NAME_SIZE];
	double p99_seconds;
};

/* All zeroes is an empty one. */
struct evidence {
	const char *root;   /* what /proc and /sys are under: "" but for tests */
	const char *cgroup; /* as the user named it, or NULL */
	struct sample before, after;
	struct table members; /* the tgids in the cgroup and below it, at the end */

	/* Sums over some looks at /proc/stat. */
	double looks;
	double excess_threads;	/* runnable, beyond the number of CPUs */
	double blocked_threads; /* waiting for I/O */

	int log_err; /* why the kernel's log cannot be read */
	struct kernel_errors log;
	size_t old_errors; /* how many of them came before the window */

	const char *untraced; /* why the rest is missing, or NULL */
	double run_queue_seconds, run_queue_p99_seconds;
	VEC(struct disk_latency) disks;
	struct retransmit_summary retransmits;
};

void evidence__done(struct evidence *evidence);

/* cgroup_fd is negative for none. A file that cannot be read leaves its error in the sample. */
void sample__take(struct sample *sample, const char *root, int cgroup_fd);
void evidence__count_waiting_threads(struct evidence *evidence);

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
