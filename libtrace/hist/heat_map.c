#include "libtrace/hist/heat_map.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"

/* A run's entries are thinned to between this many periods and twice as many: finer than a picture.
 */
#define LEAST_PERIODS 2048

/* The strings are the map's own, so equal ones have equal addresses. */
struct heat_entry {
	const char *source; /* the tool, and perhaps the host and what it watched */
	const char *group;  /* empty for none */
	uint64_t start_ns, end_ns;
	uint64_t observed_ns; /* less than the span where snapshots were merged over gaps */
	struct hist hist;
};

/* One source's entries, in order of time. */
struct entry_range {
	struct heat_entry *first, *end;
};

struct group_total {
	const char *group;
	double count;
};

struct heat_map *heat_map__new(const struct merge_rule *rule)
{
	struct heat_map *map = MEM_NEW(struct heat_map);

	map->rule = rule;
	map->title = "Latency heat map";
	map->hosts = TABLE_OF(void *, bool);
	map->start_ns = UINT64_MAX;
	return map;
}

static void drop_panels(struct heat_map *map)
{
	VEC_FOR_EACH(&map->panels, panel) {
		VEC_FOR_EACH(&panel->columns, column)
			hist__done(&column->hist);
		VEC_DONE(&panel->columns);
		hist__done(&panel->total);
	}
	VEC_DONE(&map->panels);
}

void heat_map__free(struct heat_map *map)
{
	if (!map)
		return;
	VEC_FOR_EACH(&map->entries, entry)
		hist__done(&entry->hist);
	drop_panels(map);
	VEC_DONE(&map->entries);
	table__done(&map->hosts);
	pool__done(&map->strings);
	free(map);
}

/* Frees the text. */
static const char *keep(struct heat_map *map, char *text)
{
	OWNED_MEM char *owned = text;

	text__make_printable(owned);
	return pool__string(&map->strings, owned);
}

/* A function's panel has only the columns in which that function was watched. */
static const struct labels *run_of(const struct heat_map *map, const struct snapshot *snapshot)
{
	static const struct labels none;

	return map->rule && merge_rule__parts_runs(map->rule) ? &snapshot->watched : &none;
}

static const char *name_source(struct heat_map *map, const struct snapshot *snapshot)
{
	bool by_host = map->rule && map->rule->by_host;
	struct labels labels = map->rule ? merge_rule__select(map->rule, &snapshot->fixed,
							      &map->strings, map->label_seen)
					 : snapshot->fixed;

	labels__extend(&labels, &map->strings, run_of(map, snapshot));

	OWNED_MEM char *run = labels__describe(&labels);

	return keep(map, mem__printf("%s%s%s%s%s%s%s", snapshot->tool, snapshot->variant ? " " : "",
				     snapshot->variant ?: "", by_host ? " on " : "",
				     by_host ? snapshot->host : "", *run ? ", " : "", run));
}

static const char *name_group(struct heat_map *map, const struct snapshot *snapshot)
{
	struct labels kept = map->rule ? merge_rule__select(map->rule, &snapshot->group,
							    &map->strings, map->label_seen)
				       : snapshot->group;
	struct labels rest = {};

	for (unsigned int i = 0; i < kept.count; i++) {
		if (!labels__find(run_of(map, snapshot), kept.items[i].name))
			labels__append(&rest, &map->strings, kept.items[i]);
	}
	return keep(map, labels__describe(&rest));
}

void heat_map__add(struct heat_map *map, const struct snapshot *snapshot)
{
	const struct hist *hist = &snapshot->hist;
	const char *host = keep(map, mem__strdup(snapshot->host));
	struct heat_entry entry = {
		.source = name_source(map, snapshot),
		.group = name_group(map, snapshot),
		.start_ns = snapshot->start_ns,
		.end_ns = MAX(snapshot->end_ns, snapshot->start_ns + NSEC_PER_USEC),
		.observed_ns = MAX(snapshot__observed_ns(snapshot), NSEC_PER_USEC),
		.hist = *hist,
	};

	entry.hist.bins.capacity = hist->bins.count;
	entry.hist.bins.items = NULL;
	if (hist->bins.count)
		entry.hist.bins.items =
			mem__copy(hist->bins.items, hist->bins.count * sizeof(*hist->bins.items));
	VEC_PUSH(&map->entries, entry);
	table__insert(&map->hosts, &host, NULL);
	map->start_ns = MIN(map->start_ns, entry.start_ns);
	map->end_ns = MAX(map->end_ns, entry.end_ns);
	if (__builtin_add_overflow(map->lost, snapshot->lost, &map->lost))
		map->lost = UINT64_MAX;
}

static int compare_entries(const void *left, const void *right)
{
	const struct heat_entry *a = left, *b = right;

	if (a->source != b->source)
		return strverscmp(a->source, b->source);
	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->end_ns, a->end_ns);
}

/* Gives each entry the whole span of those that begin in its period. They are in order of time. */
static void widen_to_periods(struct heat_map *map, uint64_t period_ns)
{
	struct heat_entry *first = map->entries.items, *end = first + map->entries.count;

	for (struct heat_entry *next = first; first < end; first = next) {
		uint64_t start_ns = first->start_ns, end_ns = 0;

		for (; next < end && next->start_ns / period_ns == start_ns / period_ns; next++)
			end_ns = MAX(end_ns, next->end_ns);
		for (; first < next; first++) {
			first->start_ns = start_ns;
			first->end_ns = end_ns;
			first->observed_ns = end_ns - start_ns;
		}
	}
}

void heat_map__thin(struct heat_map *map)
{
	struct place {
		const char *group;
		uint64_t start_ns;
	};
	struct table places = TABLE_OF(struct place, size_t);
	uint64_t period_ns = 1;
	size_t kept = 0;

	if (map->entries.count < 2 * MAX(map->thinned_count, 2 * (size_t)LEAST_PERIODS))
		return;
	/* A power of two, so that later periods hold whole earlier ones. */
	while (2 * period_ns <= (map->end_ns - map->start_ns) / LEAST_PERIODS)
		period_ns *= 2;
	widen_to_periods(map, period_ns);
	VEC_FOR_EACH(&map->entries, entry) {
		bool added;
		size_t *index = table__insert(
			&places, &(struct place){ entry->group, entry->start_ns }, &added);

		if (added || hist__merge(&map->entries.items[*index].hist, &entry->hist)) {
			*index = kept++;
			map->entries.items[*index] = *entry;
		} else {
			hist__done(&entry->hist);
		}
	}
	map->thinned_count = map->entries.count = kept;
	table__done(&places);
}

static int compare_by_count(const void *left, const void *right)
{
	const struct group_total *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: strverscmp(a->group, b->group);
}

static int compare_by_name(const void *left, const void *right)
{
	const struct group_total *a = left, *b = right;

	return strverscmp(a->group, b->group);
}

static void add_panel(struct heat_map *map, const char *source, const char *group)
{
	const char *name = keep(map, mem__printf("%s%s%s", source, *group ? ", " : "", group));

	VEC_PUSH(&map->panels, (struct heat_panel){ .name = name });
}

/* Maps each group to its panel's index. Groups that it leaves out belong in the last panel. */
static void add_panels(struct heat_map *map, struct entry_range range, struct table *panel_of)
{
	struct table counts = TABLE_OF(void *, double);
	OWNED_VEC VEC(struct group_total) groups = {};
	size_t others;

	for (const struct heat_entry *entry = range.first; entry < range.end; entry++)
		if (entry->hist.count)
			*(double *)table__insert(&counts, &entry->group, NULL) +=
				(double)entry->hist.count;
	TABLE_FOR_EACH(&counts, i)
		VEC_PUSH(&groups,
			 (struct group_total){ *(const char *const *)table__key(&counts, i),
					       *(double *)table__value(&counts, i) });
	table__done(&counts);

	VEC_SORT(&groups, compare_by_count);
	others = groups.count > HEAT_MAX_GROUPS ? groups.count - (HEAT_MAX_GROUPS - 1) : 0;
	groups.count -= others;
	VEC_SORT(&groups, compare_by_name);
	VEC_FOR_EACH(&groups, total) {
		*(size_t *)table__insert(panel_of, &total->group, NULL) = map->panels.count;
		add_panel(map, range.first->source,
			  *total->group || groups.count == 1 ? total->group : "in no group");
	}
	if (others)
		add_panel(map, range.first->source, keep(map, mem__printf("%zu others", others)));
	else if (!groups.count)
		add_panel(map, range.first->source, "");
}

/*
 * Takes the entries of the next column: those whose middle lies in the first one, or within the
 * least width. Hosts' intervals never line up exactly, and that must not chain them all together.
 */
static struct entry_range take_column(struct entry_range *rest, uint64_t least_ns,
				      struct heat_column *column)
{
	struct entry_range taken = { rest->first, rest->first };
	uint64_t start_ns = taken.first->start_ns;
	uint64_t reach_ns = MAX(taken.first->end_ns - start_ns, least_ns);

	*column = (struct heat_column){ .start_ns = start_ns, .end_ns = start_ns };
	for (; taken.end < rest->end; taken.end++) {
		const struct heat_entry *entry = taken.end;

		if (entry->start_ns - start_ns + (entry->end_ns - entry->start_ns) / 2 >= reach_ns)
			break;
		if (entry->end_ns > column->end_ns) {
			uint64_t added_ns = entry->end_ns - MAX(entry->start_ns, column->end_ns);

			column->observed_ns += MIN(added_ns, entry->observed_ns);
			column->end_ns = entry->end_ns;
		}
	}
	rest->first = taken.end;
	return taken;
}

/* Every panel of a source gets every column: a disk with no line in an interval was idle. */
static int add_source(struct heat_map *map, struct entry_range range, uint64_t least_ns)
{
	struct table panel_of = TABLE_OF(void *, size_t);
	size_t first_panel = map->panels.count;
	int err = 0;

	add_panels(map, range, &panel_of);
	while (!err && range.first < range.end) {
		struct heat_column column;
		struct entry_range taken = take_column(&range, least_ns, &column);

		for (size_t i = first_panel; i < map->panels.count; i++)
			VEC_PUSH(&map->panels.items[i].columns, column);
		for (struct heat_entry *entry = taken.first; !err && entry < taken.end; entry++) {
			const size_t *index = table__find(&panel_of, &entry->group);
			struct heat_panel *panel =
				&map->panels.items[index ? *index : map->panels.count - 1];
			struct hist *hist = &panel->columns.items[panel->columns.count - 1].hist;

			err = hist__merge(&panel->total, &entry->hist)
				      ?: hist__merge(hist, &entry->hist);
		}
	}
	table__done(&panel_of);
	return err;
}

int heat_map__finish(struct heat_map *map, unsigned int resolution)
{
	struct entry_range range;
	int err = 0;

	drop_panels(map);
	VEC_SORT(&map->entries, compare_entries);
	for (size_t first = 0, end = 0; !err && first < map->entries.count; first = end) {
		struct heat_entry *entries = map->entries.items;

		while (end < map->entries.count && entries[end].source == entries[first].source)
			end++;
		range = (struct entry_range){ &entries[first], &entries[end] };
		err = add_source(map, range, (map->end_ns - map->start_ns) / resolution);
	}
	return err;
}

char *heat_map__describe_hosts(const struct heat_map *map)
{
	if (map->hosts.count == 1)
		return mem__strdup(*(const char *const *)table__key(&map->hosts, 0));
	return mem__printf("%zu hosts", map->hosts.count);
}
