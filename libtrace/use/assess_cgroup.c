/* A cgroup, against its own limits. */
#include <math.h>

#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

static const char controller_is_off[] = "its controller is off";

static struct resource *add_part(const struct evidence *evidence, struct checklist *list,
				 const char *kind)
{
	struct resource *part = checklist__add(list, kind, evidence->cgroup);

	part->next = checklist__command(list, "tstates --cgroup ", evidence->cgroup, " 5 1");
	return part;
}

/* Returns whether much of the limit is used. */
static bool add_use(struct resource *part, enum unit unit, double used, double limit)
{
	ADD_FIGURE(part, UTILIZATION, "current", unit, used, controller_is_off);
	ADD_FIGURE(part, UTILIZATION, "limit", unit, limit, controller_is_off);
	if (isfinite(limit) && limit > 0)
		ADD_FIGURE(part, UTILIZATION, "used", UNIT_RATIO, used / limit);
	return used / limit >= BUSY_SHARE;
}

static void assess_cpu(const struct evidence *evidence, struct checklist *list)
{
	struct resource *cpu = add_part(evidence, list, "cgroup_cpu");
	bool is_busy = add_use(cpu, UNIT_COUNT, RATE(CGROUP_CPU_STAT, "usage_usec", 0) / 1e6,
			       LEVEL(CGROUP_CPU_MAX, "", 0) / LEVEL(CGROUP_CPU_MAX, "", 1));

	ADD_FIGURE(cpu, SATURATION, "throttled_periods", UNIT_COUNT,
		   GROWTH(CGROUP_CPU_STAT, "nr_throttled", 0), controller_is_off, ANY);
	ADD_FIGURE(cpu, SATURATION, "throttled", UNIT_SECONDS,
		   GROWTH(CGROUP_CPU_STAT, "throttled_usec", 0) / 1e6, controller_is_off);
	assess__pressure(evidence, cpu, CGROUP_CPU_PRESSURE, STALLED_SHARE);
	if (is_busy || resource__is_flagged(cpu))
		cpu->top[0] = top__processes(evidence, list, &evidence->members, USAGE_CPU_SECONDS);
}

static void assess_memory(const struct evidence *evidence, struct checklist *list)
{
	struct resource *memory = add_part(evidence, list, "cgroup_memory");
	bool is_busy = add_use(memory, UNIT_BYTES, LEVEL(CGROUP_MEMORY_CURRENT, "", 0),
			       LEVEL(CGROUP_MEMORY_MAX, "", 0));

	ADD_FIGURE(memory, SATURATION, "reclaim_stalls", UNIT_COUNT,
		   GROWTH(CGROUP_MEMORY_EVENTS, "high", 0) + GROWTH(CGROUP_MEMORY_EVENTS, "max", 0),
		   controller_is_off, ANY);
	assess__pressure(evidence, memory, CGROUP_MEMORY_PRESSURE, STALLED_SHARE);
	ADD_FIGURE(memory, ERRORS, "oom_kills", UNIT_COUNT,
		   GROWTH(CGROUP_MEMORY_EVENTS, "oom_kill", 0), controller_is_off, ANY);
	if (is_busy || resource__is_flagged(memory))
		memory->top[0] =
			top__processes(evidence, list, &evidence->members, USAGE_RESIDENT_BYTES);
}

static void assess_pids(const struct evidence *evidence, struct checklist *list)
{
	struct resource *pids = add_part(evidence, list, "cgroup_pids");

	add_use(pids, UNIT_COUNT, LEVEL(CGROUP_PIDS_CURRENT, "", 0), LEVEL(CGROUP_PIDS_MAX, "", 0));
	ADD_FIGURE(pids, ERRORS, "refused_forks", UNIT_COUNT, GROWTH(CGROUP_PIDS_EVENTS, "max", 0),
		   controller_is_off, ANY);
}

static void assess_io(const struct evidence *evidence, struct checklist *list)
{
	struct resource *io = add_part(evidence, list, "cgroup_io");
	/* With no limit to queue behind, a stall is any wait for a disk. */
	bool is_limited = evidence->after.files[CGROUP_IO_MAX].rows.count > 0;

	assess__pressure(evidence, io, CGROUP_IO_PRESSURE, is_limited ? STALLED_SHARE : 0);
	if (resource__is_flagged(io))
		io->top[0] = top__processes(evidence, list, &evidence->members, USAGE_DISK_BYTES);
}

void assess__cgroup(const struct evidence *evidence, struct checklist *list)
{
	assess_cpu(evidence, list);
	assess_memory(evidence, list);
	assess_pids(evidence, list);
	assess_io(evidence, list);
}
