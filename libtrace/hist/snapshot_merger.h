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
	const char *labels[GROUP_MAX_LABELS]; /* the names that keep groups apart */
};

/* Takes "host" or a label's name. False if there is no room for another. */
bool merge_rule__keep_apart(struct merge_rule *rule, const char *name);

/* The labels that the rule keeps, in its order. Marks their places in label_seen. */
struct group merge_rule__select(const struct merge_rule *rule, const struct group *group,
				bool label_seen[static GROUP_MAX_LABELS]);

/* Runs that timed different functions observed different times, so keeping those apart parts them.
 */
bool merge_rule__parts_runs(const struct merge_rule *rule);

struct snapshot_merger {
	struct merge_rule rule;
	struct table reports, groups;
	struct table intervals; /* those whose time has been added */
	bool label_seen[GROUP_MAX_LABELS];
};

void snapshot_merger__init(struct snapshot_merger *merger, const struct merge_rule *rule);

/* Equal strings must have equal addresses, as those from one pool do. 0 or -EOVERFLOW. */
int snapshot_merger__add(struct snapshot_merger *merger, const struct snapshot *snapshot);

/* Moves the result to an empty list, in order, and frees the rest. */
void snapshot_merger__finish(struct snapshot_merger *merger, struct snapshot_list *list);
