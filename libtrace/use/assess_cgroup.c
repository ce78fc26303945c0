/* A cgroup, against the limits that bind it. */
#include <math.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

/* Steady growth is flagged if it would reach a limit within this time. */
#define SOON_SECONDS 900

static const char controller_is_off[] = "its controller is off";

/* One controller's part of the evidence. */
struct view {
	const struct evidence *evidence;
	enum cgroup_controller controller;
	const struct cgroup_lineage *lineage;
	const struct cgroup_relative *own, *binding; /* either may be NULL */
	const char *blind;			     /* why a limit might bind unseen, or NULL */
};

static double value_in(const struct view *view, const struct sample *sample,
		       const struct cgroup_relative *relative, enum cgroup_value value)
{
	const struct cgroup_reading *readings = sample->cgroups[view->controller];

	return relative ? readings[relative - view->lineage->relatives.items].values[value] : NAN;
}

static double level(const struct view *view, const struct cgroup_relative *relative,
		    enum cgroup_value value)
{
	return value_in(view, &view->evidence->after, relative, value);
}

static double growth(const struct view *view, const struct cgroup_relative *relative,
		     enum cgroup_value value)
{
	double grown = level(view, relative, value) -
		       value_in(view, &view->evidence->before, relative, value);

	return grown >= 0 ? grown : NAN;
}

/* In v1, CPU time may be counted in a hierarchy of its own. NULL stands for the cgroup itself. */
static double cpu_seconds_elsewhere(const struct evidence *evidence,
				    const struct cgroup_relative *wanted)
{
	struct view view = { evidence, CONTROLLER_CPUACCT,
			     .lineage = &evidence->family.lineages[CONTROLLER_CPUACCT] };
	bool is_own = !wanted || wanted->relation == CGROUP_SELF;

	VEC_FOR_EACH(&view.lineage->relatives, relative) {
		if (is_own ? relative->relation == CGROUP_SELF
			   : strcmp(relative->name, wanted->name) == 0)
			return growth(&view, relative, VALUE_USED);
	}
	return NAN;
}

static double used(const struct view *view, const struct cgroup_relative *relative)
{
	if (view->controller != CONTROLLER_CPU)
		return level(view, relative, VALUE_USED);

	double seconds = growth(view, relative, VALUE_USED);

	if (isnan(seconds))
		seconds = cpu_seconds_elsewhere(view->evidence, relative);
	return seconds / evidence__seconds(view->evidence);
}

/* The limit that was hit most or, if none was, the one with the least room. */
static const struct cgroup_relative *find_binding(const struct view *view)
{
	const struct cgroup_relative *binding = NULL;
	double most_hits = 0, least_room = INFINITY;

	VEC_FOR_EACH(&view->lineage->relatives, relative) {
		double limit = level(view, relative, VALUE_LIMIT);
		double hits = fmax(growth(view, relative, VALUE_HITS), 0);

		if (!isfinite(limit) || (relative->relation == CGROUP_BELOW && hits == 0))
			continue;
		/* Many kernels do not say whose limit refused a fork. */
		if (view->controller == CONTROLLER_PIDS)
			hits = 0;

		double room = limit - fmax(used(view, relative), 0);

		if (hits > most_hits || (hits == most_hits && room < least_room)) {
			binding = relative;
			most_hits = hits;
			least_room = room;
		}
	}
	return binding;
}

static struct view view_of(const struct evidence *evidence, enum cgroup_controller controller)
{
	struct view view = { evidence, controller,
			     .lineage = &evidence->family.lineages[controller] };

	VEC_FOR_EACH(&view.lineage->relatives, relative) {
		if (relative->relation == CGROUP_SELF)
			view.own = relative;
	}
	view.binding = find_binding(&view);
	if (!view.lineage->relatives.count)
		view.blind = controller_is_off;
	else if (!view.binding && view.lineage->is_cut)
		view.blind = "its ancestors are not mounted here";
	return view;
}

/* In the cgroup and below it. The kernel's own sum also has those that came or went. */
static double count_within(const struct view *view, enum cgroup_value own,
			   enum cgroup_value with_below)
{
	double sum = NAN;

	VEC_FOR_EACH(&view->lineage->relatives, relative) {
		double count = growth(view, relative, own);

		if (relative->relation != CGROUP_ABOVE && !isnan(count))
			sum = fmax(sum, 0) + count;
	}
	return fmax(sum, growth(view, view->own, with_below));
}

static double all_hits(const struct view *view)
{
	double hits = fmax(count_within(view, VALUE_HITS, VALUE_HITS_WITH_BELOW), 0);

	VEC_FOR_EACH(&view->lineage->relatives, relative) {
		if (relative->relation == CGROUP_ABOVE &&
		    isfinite(level(view, relative, VALUE_LIMIT)))
			hits += fmax(growth(view, relative, VALUE_HITS), 0);
	}
	return view->blind && hits == 0 ? NAN : hits;
}

static struct resource *add_part(const struct evidence *evidence, struct checklist *list,
				 const char *kind)
{
	struct resource *part = checklist__add(list, kind, evidence->cgroup);

	part->next = assess__command_for_cgroup(evidence, list, "tstates", " 5 1");
	return part;
}

const char *assess__command_for_cgroup(const struct evidence *evidence, struct checklist *list,
				       const char *tool, const char *end)
{
	OWNED_MEM char *start = mem__printf("%s %s ", tool, evidence->cgroup_option ?: "--cgroup");

	return checklist__command(list, start, evidence->cgroup, end);
}

/* Returns whether much of the limit is used. */
static bool add_use(const struct view *view, struct checklist *list, struct resource *part,
		    enum unit unit)
{
	double limit = view->binding ? level(view, view->binding, VALUE_LIMIT) : INFINITY;
	double share = view->binding ? used(view, view->binding) / limit : NAN;
	bool is_shared = view->lineage->is_v1 && !view->own;

	ADD_FIGURE(part, UTILIZATION, "current", unit, used(view, view->own),
		   is_shared ? "not counted apart" : controller_is_off);
	ADD_FIGURE(part, UTILIZATION, "limit", unit, view->blind ? NAN : limit, view->blind);
	ADD_FIGURE(part, UTILIZATION, "used", UNIT_RATIO, share, controller_is_off,
		   .is_left_out = !view->binding || limit == 0);
	if (view->binding) {
		part->limit_of = pool__string(&list->strings, view->binding->path);
		part->has_own_limit = view->binding == view->own;
	}
	return share >= BUSY_SHARE;
}

static void add_pressure(const struct evidence *evidence, struct resource *part, enum source source,
			 double flag_from)
{
	if (cgroup_lineage__own_path(&evidence->family.lineages[CONTROLLER_CORE]))
		assess__pressure(evidence, part, source, flag_from);
	else
		ADD_FIGURE(part, SATURATION, "stalled", UNIT_RATIO, NAN, "only in cgroup v2");
}

static void assess_cpu(const struct evidence *evidence, struct checklist *list)
{
	struct view view = view_of(evidence, CONTROLLER_CPU);
	struct resource *cpu = add_part(evidence, list, "cgroup_cpu");
	bool is_busy = add_use(&view, list, cpu, UNIT_COUNT);
	double unlimited = view.blind ? NAN : 0;

	ADD_FIGURE(cpu, SATURATION, "throttled_periods", UNIT_COUNT,
		   view.binding ? growth(&view, view.binding, VALUE_HITS) : unlimited, view.blind,
		   ANY);
	ADD_FIGURE(cpu, SATURATION, "throttled", UNIT_SECONDS,
		   view.binding ? growth(&view, view.binding, VALUE_THROTTLED_SECONDS) : unlimited,
		   view.blind);
	add_pressure(evidence, cpu, CGROUP_CPU_PRESSURE, STALLED_SHARE);
	if (is_busy || resource__is_flagged(cpu))
		cpu->top[0] = top__processes(evidence, list, &evidence->members, USAGE_CPU_SECONDS);
}

/* NaN if it is not growing, or has no limit. */
static double seconds_to_fill(const struct view *view, const struct cgroup_relative *relative)
{
	struct memory_growth growth =
		memory_trends__growth(&view->evidence->memory_trends, relative);
	double room = level(view, relative, VALUE_LIMIT) - growth.bytes;

	return growth.per_second > 0 && isfinite(room) ? fmax(room, 0) / growth.per_second : NAN;
}

/* The one whose steady growth reaches its limit first, if that is soon; else NULL. */
static const struct cgroup_relative *find_filling(const struct view *view)
{
	const struct memory_trends *trends = &view->evidence->memory_trends;
	const struct cgroup_relative *first = NULL;
	double least_seconds = SOON_SECONDS;

	VEC_FOR_EACH(&trends->all, trend) {
		double seconds = seconds_to_fill(view, trend->relative);

		if (seconds < least_seconds &&
		    memory_trends__growth(trends, trend->relative).is_steady) {
			first = trend->relative;
			least_seconds = seconds;
		}
	}
	return first;
}

static void add_growth(const struct view *view, struct checklist *list, struct resource *memory,
		       bool is_filling)
{
	const struct evidence *evidence = view->evidence;
	const struct cgroup_relative *subject = view->binding ?: view->own;
	struct memory_growth growth = memory_trends__growth(&evidence->memory_trends, subject);
	const char *unknown = view->blind ?: subject ? NULL : "not counted apart";
	double seconds = view->binding ? seconds_to_fill(view, subject) : NAN;

	ADD_FIGURE(memory, UTILIZATION, "unreclaimable", UNIT_BYTES, growth.bytes, unknown);
	ADD_FIGURE(memory, UTILIZATION, "growth", UNIT_BYTES_PER_SECOND, growth.per_second, unknown,
		   is_filling ? growth.per_second : 0);
	ADD_FIGURE(memory, UTILIZATION, "full_in", UNIT_SECONDS, seconds,
		   .is_left_out = isnan(seconds) || !growth.is_steady);
	if (!is_filling)
		return;
	memory->remark = checklist__printf(list, "At that rate it reaches the limit of %s in %s",
					   subject->path, unit__format(seconds, UNIT_SECONDS).text);
	memory->top[1] = top__growers(evidence, list, &evidence->members);
	memory->next = assess__command_for_cgroup(evidence, list, "profile -e page-faults", " 5");
}

static void assess_memory(const struct evidence *evidence, struct checklist *list)
{
	struct view view = view_of(evidence, CONTROLLER_MEMORY);
	struct resource *memory = add_part(evidence, list, "cgroup_memory");
	const struct cgroup_relative *filling = find_filling(&view);

	view.binding = filling ?: view.binding;

	bool is_busy = add_use(&view, list, memory, UNIT_BYTES);

	add_growth(&view, list, memory, filling);
	ADD_FIGURE(memory, SATURATION, "reclaim_stalls", UNIT_COUNT, all_hits(&view), view.blind,
		   ANY);
	add_pressure(evidence, memory, CGROUP_MEMORY_PRESSURE, STALLED_SHARE);
	ADD_FIGURE(memory, ERRORS, "oom_kills", UNIT_COUNT,
		   view.own ? count_within(&view, VALUE_OOM_KILLS, VALUE_OOM_KILLS_WITH_BELOW)
			    : NAN,
		   view.own ? controller_is_off : "not counted apart", ANY);
	if (is_busy || resource__is_flagged(memory))
		memory->top[0] =
			top__processes(evidence, list, &evidence->members, USAGE_RESIDENT_BYTES);
}

static void assess_pids(const struct evidence *evidence, struct checklist *list)
{
	struct view view = view_of(evidence, CONTROLLER_PIDS);
	struct resource *pids = add_part(evidence, list, "cgroup_pids");

	add_use(&view, list, pids, UNIT_COUNT);
	ADD_FIGURE(pids, ERRORS, "refused_forks", UNIT_COUNT, all_hits(&view), view.blind, ANY);
}

static void assess_io(const struct evidence *evidence, struct checklist *list)
{
	const struct cgroup_lineage *lineage = &evidence->family.lineages[CONTROLLER_IO];
	struct resource *io = add_part(evidence, list, "cgroup_io");
	size_t limits = 0;

	VEC_FOR_EACH(&evidence->disk_limits.all, limit)
		limits +=
			limit->owner->relation != CGROUP_BELOW && assess__applies(evidence, limit);

	ADD_FIGURE(io, UTILIZATION, "disk_limits", UNIT_COUNT,
		   !limits && lineage->is_cut ? NAN : (double)limits,
		   "its ancestors are not mounted here");
	/* With no limit to queue behind, a stall is any wait for a disk. */
	add_pressure(evidence, io, CGROUP_IO_PRESSURE, limits ? STALLED_SHARE : 0);
	if (resource__is_flagged(io))
		io->top[0] = top__processes(evidence, list, &evidence->members, USAGE_DISK_BYTES);
}

void assess__cgroup(const struct evidence *evidence, struct checklist *list)
{
	assess_cpu(evidence, list);
	assess_memory(evidence, list);
	assess_pids(evidence, list);
	assess_io(evidence, list);
	assess__disk_limits(evidence, list);
}
