/* Each limit on a cgroup's use of a disk. */
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

static const struct {
	const char *used, *limit;
	enum unit unit;
} names[DISK_RATES] = {
	[READ_BYTES] = { "read", "read_limit", UNIT_BYTES_PER_SECOND },
	[WRITTEN_BYTES] = { "written", "write_limit", UNIT_BYTES_PER_SECOND },
	[READ_REQUESTS] = { "reads", "read_limit", UNIT_PER_SECOND },
	[WRITE_REQUESTS] = { "writes", "write_limit", UNIT_PER_SECOND },
};

/* Such as "sda", else "8:0". The caller frees it. */
static char *disk_name(const struct evidence *evidence, const struct disk_limit *limit)
{
	OWNED_MEM char *number = mem__printf("%u:%u", limit->major, limit->minor);
	OWNED_MEM char *link = mem__printf("%s/sys/dev/block/%s", evidence->root, number);
	OWNED_MEM char *path = realpath(link, NULL);

	return mem__strdup(path ? strrchr(path, '/') + 1 : number);
}

/* In v1 a limit holds only those of the processes that are directly in its cgroup. */
bool assess__applies(const struct evidence *evidence, const struct disk_limit *limit)
{
	OWNED_MEM char *path = mem__printf("%s/cgroup.procs", limit->owner->path);
	OWNED_COUNTERS struct counters tgids = {};

	if (!evidence->family.lineages[CONTROLLER_IO].is_v1 ||
	    limit->owner->relation != CGROUP_ABOVE)
		return true;
	counters__read(&tgids, AT_FDCWD, path, COUNTERS_BARE);
	VEC_FOR_EACH(&tgids.rows, row) {
		if (evidence->members.count &&
		    table__find(&evidence->members, &(uint32_t){ (uint32_t)row->values[0] }))
			return true;
	}
	return false;
}

/* The one that was reached for longest or, if none was, the one that was used most. */
static enum disk_rate tightest_of(const struct disk_limit *limit)
{
	enum disk_rate tightest = DISK_RATES;
	double most_seconds = -1, most_used = 0;

	for (enum disk_rate i = 0; i < DISK_RATES; i++) {
		const struct rate_limit *rate = &limit->rates[i];
		double used = rate->used / rate->per_second;

		if (isfinite(rate->per_second) &&
		    (rate->seconds_at_limit > most_seconds ||
		     (rate->seconds_at_limit == most_seconds && used > most_used))) {
			tightest = i;
			most_seconds = rate->seconds_at_limit;
			most_used = used;
		}
	}
	return tightest;
}

/* Returns its row, or NULL if it has none. */
static struct resource *assess_limit(const struct evidence *evidence, struct checklist *list,
				     const struct disk_limit *limit)
{
	const struct disk_limits *all = &evidence->disk_limits;
	double seconds = (double)(all->last_ns - all->first_ns) / NSEC_PER_SEC;
	enum disk_rate tightest = tightest_of(limit);

	if (tightest == DISK_RATES)
		return NULL;

	const struct rate_limit *rate = &limit->rates[tightest];

	if (limit->owner->relation == CGROUP_BELOW && rate->seconds_at_limit == 0)
		return NULL;

	struct resource *row = checklist__add(list, "cgroup_disk", evidence->cgroup);
	OWNED_MEM char *disk = disk_name(evidence, limit);
	bool is_held = assess__applies(evidence, limit);

	row->disk = pool__string(&list->strings, disk);
	row->limit_of = pool__string(&list->strings, limit->owner->path);
	row->has_own_limit = limit->owner->relation == CGROUP_SELF;
	labels__add(&row->labels, &list->strings, "disk", disk);
	labels__add(&row->labels, &list->strings, "limit_of", row->limit_of);
	for (enum disk_rate i = 0; i < DISK_RATES; i++) {
		bool is_unset = !isfinite(limit->rates[i].per_second);

		ADD_FIGURE(row, UTILIZATION, names[i].used, names[i].unit,
			   limit->rates[i].used / seconds, .is_left_out = is_unset || !is_held);
		ADD_FIGURE(row, UTILIZATION, names[i].limit, names[i].unit,
			   limit->rates[i].per_second, .is_left_out = is_unset);
	}
	ADD_FIGURE(row, SATURATION, "at_limit", UNIT_RATIO,
		   isnan(rate->used) ? NAN : rate->seconds_at_limit / seconds,
		   .flag_from = STALLED_SHARE, .is_left_out = !is_held);
	if (!is_held) {
		row->remark = "It does not apply: cgroup v1 passes no I/O limit down";
	} else if (resource__is_flagged(row)) {
		OWNED_MEM char *words = key__in_words(names[tightest].limit);

		row->remark = checklist__printf(
			list, "The %s of %s is that of %s", words,
			unit__format(rate->per_second, names[tightest].unit).text, row->limit_of);
	}
	return row;
}

void assess__disk_limits(const struct evidence *evidence, struct checklist *list)
{
	VEC_FOR_EACH(&evidence->disk_limits.all, limit) {
		struct resource *row = assess_limit(evidence, list, limit);

		if (row && resource__is_flagged(row))
			row->top[0] = top__processes(evidence, list, &evidence->members,
						     USAGE_DISK_BYTES);
		if (row)
			row->next = assess__command_for_cgroup(evidence, list, "tstates", " 5 1");
	}
}
