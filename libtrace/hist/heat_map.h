/* Histograms over time: panels of columns on one time axis, ready to draw. */
#pragma once

#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/hist/snapshot_merger.h"
#include "libtrace/io/time_axis.h"

/* Past this many groups of one tool and host, the least busy ones share a panel. */
#define HEAT_MAX_GROUPS 16

/* Snapshots that overlap, or that lie too close together to draw apart. */
struct heat_column {
	uint64_t start_ns, end_ns;
	uint64_t observed_ns; /* the part of that span which some snapshot covers */
	struct hist hist;
};

struct heat_panel {
	const char *name;		 /* printable */
	VEC(struct heat_column) columns; /* in order of time; between them nothing was observed */
	struct hist total;
};

struct heat_entry;

struct heat_map {
	/* Which snapshots get panels of their own. With no rule, each group does. */
	const struct merge_rule *rule;
	const char *title;
	struct pool strings;
	VEC(struct heat_entry) entries;
	size_t thinned_count;
	struct table hosts;
	uint64_t start_ns, end_ns, lost;
	bool label_seen[LABELS_MAX]; /* by its place in the rule */

	VEC(struct heat_panel) panels; /* set by heat_map__finish() */
};

struct heat_map *heat_map__new(const struct merge_rule *rule);
void heat_map__free(struct heat_map *map);
DEFINE_OWNED(heat_map, heat_map__free)

/* Copies what it needs. */
void heat_map__add(struct heat_map *map, const struct snapshot *snapshot);
/*
 * Keeps a long run's memory flat, by adding up intervals that no picture could tell apart. Only
 * for whole reports of one run, in order and with no gaps.
 */
void heat_map__thin(struct heat_map *map);
/* Makes columns of at least 1/resolution of the whole span, afresh. 0 or -EOVERFLOW. */
int heat_map__finish(struct heat_map *map, unsigned int resolution);

static inline struct time_axis heat_map__axis(const struct heat_map *map)
{
	return (struct time_axis){ map->start_ns, map->end_ns };
}

/* Such as "db1" or "3 hosts". The caller frees it. */
char *heat_map__describe_hosts(const struct heat_map *map);
