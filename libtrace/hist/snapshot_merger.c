#include "libtrace/hist/snapshot_merger.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/macros.h"

struct report_key {
	const char *tool, *variant, *host;
	uint64_t period;
	const struct label *watched, *fixed;
};

struct report {
	struct snapshot ungrouped; /* also holds the span, the host and the loss */
	size_t group_count;
};

struct interval_key {
	const char *tool, *variant, *host;
	uint64_t start_ns, end_ns;
	const struct label *watched, *fixed;
};

struct group_key {
	struct report_key report;
	const struct label *group;
};

bool merge_rule__keep_apart(struct merge_rule *rule, const char *name)
{
	if (strcmp(name, "host") == 0) {
		rule->by_host = true;
		return true;
	}
	for (unsigned int i = 0; i < rule->label_count; i++) {
		if (strcmp(rule->labels[i], name) == 0)
			return true;
	}
	if (rule->label_count == LABELS_MAX)
		return false;
	rule->labels[rule->label_count++] = name;
	return true;
}

struct labels merge_rule__select(const struct merge_rule *rule, const struct labels *group,
				 struct pool *pool, bool label_seen[static LABELS_MAX])
{
	struct labels kept = {};

	for (unsigned int i = 0; i < rule->label_count; i++) {
		const struct label *label = labels__find(group, rule->labels[i]);

		if (label) {
			label_seen[i] = true;
			labels__append(&kept, pool, *label);
		}
	}
	return kept;
}

bool merge_rule__parts_runs(const struct merge_rule *rule)
{
	for (unsigned int i = 0; i < rule->label_count; i++) {
		if (strcmp(rule->labels[i], "function") == 0)
			return true;
	}
	return false;
}

void snapshot_merger__init(struct snapshot_merger *merger, const struct merge_rule *rule,
			   struct pool *pool)
{
	*merger = (struct snapshot_merger){
		.rule = *rule,
		.pool = pool,
		.reports = TABLE_OF(struct report_key, struct report),
		.groups = TABLE_OF(struct group_key, struct snapshot),
		.intervals = TABLE_OF(struct interval_key, bool),
	};
}

static int add_to_report(struct snapshot_merger *merger, struct report *report,
			 const struct snapshot *snapshot, const struct labels *watched,
			 const struct labels *fixed)
{
	struct snapshot *total = &report->ungrouped, eventless = *snapshot;
	struct interval_key key = { snapshot->tool,	  snapshot->variant,
				    snapshot->host,	  snapshot->start_ns,
				    snapshot->end_ns,	  snapshot->watched.items,
				    snapshot->fixed.items };
	bool is_new;
	int64_t observed_ns;

	eventless.hist = (struct hist){};
	eventless.blame = (struct blame){};
	eventless.requests = (struct request_figures){};
	/* Each of an interval's groups has a line, and its time counts once. */
	table__insert(&merger->intervals, &key, &is_new);
	if (!total->tool) {
		*total = eventless;
		total->group = (struct labels){};
		total->watched = *watched;
		total->fixed = *fixed;
		total->comm = NULL;
		total->lost = total->observed_ns = 0;
	}
	if (total->host != snapshot->host)
		total->host = SEVERAL_HOSTS;
	if (__builtin_add_overflow(total->observed_ns, is_new ? snapshot__observed_ns(snapshot) : 0,
				   &observed_ns))
		return -EOVERFLOW;
	total->observed_ns = (uint64_t)observed_ns;
	return snapshot__merge(total, &eventless);
}

static int add_events(struct snapshot *total, const struct snapshot *snapshot)
{
	blame__merge(&total->blame, &snapshot->blame);
	return request_figures__merge(&total->requests, &snapshot->requests, snapshot->end_ns)
		       ?: hist__merge(&total->hist, &snapshot->hist);
}

int snapshot_merger__add(struct snapshot_merger *merger, const struct snapshot *snapshot)
{
	const struct merge_rule *rule = &merger->rule;
	struct labels watched =
		merge_rule__parts_runs(rule) ? snapshot->watched : (struct labels){};
	struct labels fixed =
		merge_rule__select(rule, &snapshot->fixed, merger->pool, merger->label_seen);
	struct group_key key = { .report = {
					 .fixed = fixed.items,
					 .watched = watched.items,
					 .tool = snapshot->tool,
					 .variant = snapshot->variant,
					 .host = rule->by_host ? snapshot->host : NULL,
					 .period = rule->period_ns
							   ? snapshot->start_ns / rule->period_ns
							   : 0,
				 } };
	struct report *report = table__insert(&merger->reports, &key.report, NULL);
	struct labels group =
		merge_rule__select(rule, &snapshot->group, merger->pool, merger->label_seen);
	bool added;
	int err = add_to_report(merger, report, snapshot, &watched, &fixed);

	if (err)
		return err;
	key.group = group.items;
	if (!group.count)
		return add_events(&report->ungrouped, snapshot);

	struct snapshot *total = table__insert(&merger->groups, &key, &added);

	report->group_count += added;
	total->group = group;
	if (group.count == snapshot->group.count)
		total->comm = snapshot->comm;
	return add_events(total, snapshot);
}

void snapshot_merger__finish(struct snapshot_merger *merger, struct snapshot_list *list)
{
	TABLE_FOR_EACH(&merger->groups, i) {
		const struct group_key *key = table__key(&merger->groups, i);
		const struct report *report = table__find(&merger->reports, &key->report);
		const struct snapshot *total = table__value(&merger->groups, i);
		struct snapshot snapshot = report->ungrouped;

		snapshot.group = total->group;
		snapshot.comm = total->comm;
		snapshot.hist = total->hist;
		snapshot.blame = total->blame;
		snapshot.requests = total->requests;
		snapshot.lost = 0;
		VEC_PUSH(&list->all, snapshot);
	}
	TABLE_FOR_EACH(&merger->reports, i) {
		const struct report *report = table__value(&merger->reports, i);

		if (!report->group_count || report->ungrouped.hist.count ||
		    report->ungrouped.lost || report->ungrouped.requests.pending ||
		    report->ungrouped.requests.untimed)
			VEC_PUSH(&list->all, report->ungrouped);
	}
	table__done(&merger->reports);
	table__done(&merger->groups);
	table__done(&merger->intervals);
	VEC_SORT(&list->all, snapshot__compare);
}
