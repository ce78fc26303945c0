/*
 * Adds snapshots up into reports. Like a tool's own, a report covers one measure and one span, and
 * has a snapshot for each group. Only the span of each input is kept, not its histogram.
 */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/hist/snapshot.h"

struct merge_rule {
	uint64_t period_ns; /* 0 for one report over all time */
	bool by_host;
	unsigned int label_count;
	const char *labels[LABELS_MAX]; /* the names that keep groups, or runs, apart */
};

/* Takes "host" or a label's name. False if there is no room for another. */
bool merge_rule__keep_apart(struct merge_rule *rule, const char *name);

/* The labels that the rule keeps, in its order. Marks their places in label_seen. */
struct labels merge_rule__select(const struct merge_rule *rule, const struct labels *group,
				 struct pool *pool, bool label_seen[static LABELS_MAX]);

/* Runs that timed different functions observed different times, so keeping those apart parts them.
 */
bool merge_rule__parts_runs(const struct merge_rule *rule);

struct snapshot_merger {
	struct merge_rule rule;
	struct pool *pool;
	struct table reports, groups;
	struct table intervals; /* those whose time has been added */
	bool label_seen[LABELS_MAX];
};

void snapshot_merger__init(struct snapshot_merger *merger, const struct merge_rule *rule,
			   struct pool *pool);

/* Its strings and labels must be from that pool. 0 or -EOVERFLOW. */
int snapshot_merger__add(struct snapshot_merger *merger, const struct snapshot *snapshot);

/* Moves the result to an empty list, in order, and frees the rest. */
void snapshot_merger__finish(struct snapshot_merger *merger, struct snapshot_list *list);
