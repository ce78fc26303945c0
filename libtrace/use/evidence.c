#include "libtrace/use/evidence.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/process_usage.h"

/* A path that is not absolute is in the cgroup's v2 directory. */
static const struct {
	const char *path;
	enum counter_layout layout;
} sources[SOURCES] = {
	[PROC_STAT] = { "/proc/stat", COUNTERS_NAMED },
	[PROC_MEMINFO] = { "/proc/meminfo", COUNTERS_NAMED },
	[PROC_VMSTAT] = { "/proc/vmstat", COUNTERS_NAMED },
	[PROC_DISKSTATS] = { "/proc/diskstats", COUNTERS_DEVICE },
	[PROC_NET_DEV] = { "/proc/net/dev", COUNTERS_NAMED },
	[PROC_SNMP] = { "/proc/net/snmp", COUNTERS_PAIRED },
	[PROC_NETSTAT] = { "/proc/net/netstat", COUNTERS_PAIRED },
	[PRESSURE_CPU] = { "/proc/pressure/cpu", COUNTERS_NAMED },
	[PRESSURE_MEMORY] = { "/proc/pressure/memory", COUNTERS_NAMED },
	[PRESSURE_IO] = { "/proc/pressure/io", COUNTERS_NAMED },
	[CGROUP_CPU_PRESSURE] = { "cpu.pressure", COUNTERS_NAMED },
	[CGROUP_MEMORY_PRESSURE] = { "memory.pressure", COUNTERS_NAMED },
	[CGROUP_IO_PRESSURE] = { "io.pressure", COUNTERS_NAMED },
};

static void read_source(struct counters *counters, enum source source,
			const struct evidence *evidence)
{
	const char *start =
		sources[source].path[0] == '/'
			? evidence->root
			: cgroup_lineage__own_path(&evidence->family.lineages[CONTROLLER_CORE]);

	if (!start)
		return;

	OWNED_MEM char *path = mem__printf("%s/%s", start, sources[source].path);

	counters__read(counters, AT_FDCWD, path, sources[source].layout);
}

double sysfs__number(const char *root, const char *folder, const char *device, const char *file)
{
	OWNED_MEM char *name = mem__strdup(device);

	/* As in cciss/c0d0. */
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '!';

	OWNED_MEM char *path = mem__printf("%s/sys/%s/%s/%s", root, folder, name, file);
	OWNED_COUNTERS struct counters counters = {};

	counters__read(&counters, AT_FDCWD, path, COUNTERS_BARE);
	return counters__value(&counters, "", 0);
}

void sample__take(struct sample *sample, const struct evidence *evidence)
{
	const char *root = evidence->root;
	OWNED_MEM char *proc_path = mem__printf("%s/proc", root);

	sample->time_ns = clock__monotonic_ns();
	for (enum source source = 0; source < SOURCES; source++)
		read_source(&sample->files[source], source, evidence);
	for (enum cgroup_controller controller = 0; controller < CONTROLLERS; controller++)
		sample->cgroups[controller] =
			cgroup_readings__take(&evidence->family.lineages[controller], controller);
	VEC_FOR_EACH(&sample->files[PROC_DISKSTATS].rows, disk) {
		struct counter_row row = *disk;

		row.count = DISK_COLUMNS;
		row.values[DISK_ODD_REPLIES] =
			sysfs__number(root, "block", disk->name, "device/ioerr_cnt");
		row.values[DISK_KEEPS_STATISTICS] =
			sysfs__number(root, "block", disk->name, "queue/iostats");
		VEC_PUSH(&sample->disks.rows, row);
	}
	VEC_FOR_EACH(&sample->files[PROC_NET_DEV].rows, interface) {
		struct counter_row row = *interface;

		row.values[0] =
			sysfs__number(root, "class/net", row.name, "statistics/rx_missed_errors");
		VEC_PUSH(&sample->missed_frames.rows, row);
	}
	sample->processes = process_usage__read_all(proc_path);
}

static void sample__done(struct sample *sample)
{
	for (enum source source = 0; source < SOURCES; source++)
		counters__done(&sample->files[source]);
	for (enum cgroup_controller controller = 0; controller < CONTROLLERS; controller++)
		free(sample->cgroups[controller]);
	counters__done(&sample->disks);
	counters__done(&sample->missed_frames);
	table__done(&sample->processes);
	service_sample__done(&sample->services);
}

void evidence__done(struct evidence *evidence)
{
	sample__done(&evidence->before);
	sample__done(&evidence->after);
	cgroup_family__done(&evidence->family);
	counters__done(&evidence->unwanted_frames);
	VEC_DONE(&evidence->log);
	table__done(&evidence->members);
	VEC_DONE(&evidence->disks);
	VEC_DONE(&evidence->service_waits);
	VEC_DONE(&evidence->disk_limits.all);
	VEC_DONE(&evidence->memory_trends.all);
	pool__done(&evidence->strings);
	retransmit_summary__done(&evidence->retransmits);
}

bool is_cpu_row(const struct counter_row *row)
{
	return text__starts_with(row->name, "cpu") && isdigit((unsigned char)row->name[3]);
}

void evidence__count_waiting_threads(struct evidence *evidence)
{
	OWNED_COUNTERS struct counters stat = {};

	read_source(&stat, PROC_STAT, evidence);

	/* This thread is one of them. */
	double excess = counters__value(&stat, "procs_running", 0) - 1;

	VEC_FOR_EACH(&stat.rows, row)
		excess -= is_cpu_row(row);
	evidence->excess_threads += excess < 0 ? 0 : excess;
	evidence->blocked_threads += counters__value(&stat, "procs_blocked", 0);
	evidence->looks++;
}

void evidence__follow_limits(struct evidence *evidence, uint64_t now_ns)
{
	const struct cgroup_lineage *lineages = evidence->family.lineages;

	disk_limits__look(&evidence->disk_limits, &lineages[CONTROLLER_IO], now_ns);
	memory_trends__look(&evidence->memory_trends, &lineages[CONTROLLER_MEMORY],
			    evidence->before.cgroups[CONTROLLER_MEMORY], now_ns);
}

double evidence__seconds(const struct evidence *evidence)
{
	return (double)(evidence->after.time_ns - evidence->before.time_ns) / NSEC_PER_SEC;
}

double evidence__level(const struct evidence *evidence, enum source source, const char *name,
		       unsigned int index)
{
	return counters__value(&evidence->after.files[source], name, index);
}

double evidence__growth(const struct evidence *evidence, enum source source, const char *name,
			unsigned int index)
{
	double growth = evidence__level(evidence, source, name, index) -
			counters__value(&evidence->before.files[source], name, index);

	return growth >= 0 ? growth : NAN;
}
