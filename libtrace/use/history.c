#include "libtrace/use/history.h"

#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* Runs further apart than this say too little of the time between them to be one episode. */
#define MAX_EPISODE_GAP_NS (3600 * NSEC_PER_SEC)

const struct headline headlines[HEADLINES] = {
	{ "cpu", "busy_ratio", 1, 0, "CPU" },
	{ "cpu", "threads_waiting", 1, 0, "WAITING" },
	{ "cpu", "p99_wait_seconds", 0.01, 0.01, NULL },
	{ "cpu", "stolen_ratio", 0.2, 0, NULL },
	{ "memory", "used_ratio", 1, 0, "MEMORY" },
	{ "memory", "stalled_ratio", 0.2, 0, NULL },
	{ "io", "stalled_ratio", 0.2, 0.1, "IO-STALL" },
	{ "disk", "busy_ratio", 1, 0, NULL },
	{ "disk", "mean_latency_seconds", 0.01, 0.01, "DISK-LAT" },
	{ "cgroup_cpu", "used_ratio", 1, 0, NULL },
	{ "cgroup_cpu", "stalled_ratio", 0.2, 0, NULL },
	{ "cgroup_memory", "used_ratio", 1, 0, NULL },
	{ "cgroup_memory", "unreclaimable_bytes", 1, 0, NULL },
	{ "cgroup_memory", "stalled_ratio", 0.2, 0, NULL },
	{ "cgroup_io", "stalled_ratio", 0.2, 0.1, NULL },
	{ "cgroup_disk", "at_limit_ratio", 1, 0, NULL },
	{ "service", "cpus_used", 1, 0.5, NULL },
	{ "service", "threads_waiting", 1, 0.5, NULL },
	{ THREADS_KIND, "running", 1, 0, "RUNNING" },
	{ THREADS_KIND, "runnable", 1, 0.5, "RUNQ" },
	{ THREADS_KIND, "throttled", 1, 0.5, "THROT" },
	{ THREADS_KIND, "disk", 1, 0.5, "DISK" },
	{ THREADS_KIND, "paging", 1, 0.5, "PAGE" },
	{ THREADS_KIND, "lock", 1, 0.5, "LOCK" },
	{ THREADS_KIND, "stopped", 1, 0.5, NULL },
};

struct series_key {
	const char *host, *subject, *key;
};

struct checks_key {
	const char *host, *scope;
};

struct window_key {
	const char *host;
	struct time_axis window;
};

const struct headline *headline__find(const char *kind, const char *key)
{
	for (const struct headline *one = headlines; one < headlines + HEADLINES; one++) {
		if (strcmp(one->kind, kind) == 0 && strcmp(one->key, key) == 0)
			return one;
	}
	return NULL;
}

const struct reading *reading__worse(const struct reading *a, const struct reading *b)
{
	if (!a || !b)
		return a ?: b;
	if (reading__stands_out(a) != reading__stands_out(b))
		return reading__stands_out(a) ? a : b;
	return b->value > a->value ? b : a;
}

void history__init(struct history *history)
{
	*history = (struct history){ .series = TABLE_OF(struct series_key, struct series),
				     .hosts = TABLE_OF(const char *, bool),
				     .checks = TABLE_OF(struct checks_key, struct checks),
				     .windows = TABLE_OF(struct window_key, bool) };
}

void history__done(struct history *history)
{
	TABLE_FOR_EACH(&history->series, i)
		free(((struct series *)table__value(&history->series, i))->readings.items);
	TABLE_FOR_EACH(&history->checks, i)
		free(((struct checks *)table__value(&history->checks, i))->windows.items);
	table__done(&history->checks);
	table__done(&history->series);
	table__done(&history->hosts);
	table__done(&history->windows);
	VEC_DONE(&history->episodes);
	pool__done(&history->strings);
}

const char *history__string(struct history *history, const char *text)
{
	OWNED_MEM char *copy = mem__strdup(text);

	text__make_printable(copy);
	return pool__string(&history->strings, copy);
}

void history__add_run(struct history *history, const struct origin *origin)
{
	struct checks *checks = table__insert(
		&history->checks, &(struct checks_key){ origin->host, origin->scope }, NULL);
	size_t count = checks->windows.count;

	table__insert(&history->hosts, &origin->host, NULL);
	table__insert(&history->windows, &(struct window_key){ origin->host, origin->window },
		      NULL);
	/* A run's lines come together. Where they do not, a repeat does no harm. */
	if (!count ||
	    memcmp(&checks->windows.items[count - 1], &origin->window, sizeof(origin->window)) != 0)
		VEC_PUSH(&checks->windows, origin->window);
}

const struct checks *history__checks(const struct history *history, const struct series *series)
{
	return table__find(&history->checks, &(struct checks_key){ series->host, series->scope });
}

/* The order of usecheck's report, whatever that of the files. */
static size_t rank_of(const char *kind)
{
	static const char *const kinds[] = {
		"cpu",	     "memory",	    "io",	  "disk",	   "net",
		"tcp",	     "kernel",	    "cgroup_cpu", "cgroup_memory", "cgroup_pids",
		"cgroup_io", "cgroup_disk", "service",	  THREADS_KIND,
	};
	size_t rank = 0;

	while (rank < ARRAY_SIZE(kinds) && strcmp(kinds[rank], kind) != 0)
		rank++;
	return rank;
}

void history__add(struct history *history, const struct origin *origin, const char *key,
		  struct reading reading)
{
	struct series_key identity = { origin->host, origin->subject,
				       history__string(history, key) };
	bool is_new;
	struct series *series = table__insert(&history->series, &identity, &is_new);

	if (is_new) {
		OWNED_MEM char *name = key__without_unit(key, &series->unit);
		OWNED_MEM char *words = key__in_words(name);

		series->host = origin->host;
		series->scope = origin->scope;
		series->subject = origin->subject;
		series->subject_rank = rank_of(origin->kind);
		series->name = history__string(history, words);
		series->headline = headline__find(origin->kind, key);
	}
	reading.start_ns = origin->window.start_ns;
	reading.end_ns = origin->window.end_ns;
	VEC_PUSH(&series->readings, reading);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(((const struct reading *)a)->value, ((const struct reading *)b)->value);
}

static int by_start(const void *a, const void *b)
{
	const struct reading *one = a, *other = b;

	return COMPARE(one->start_ns, other->start_ns) ?: COMPARE(one->end_ns, other->end_ns);
}

static int by_place(const void *a, const void *b)
{
	const struct series *one = a, *other = b;
	const struct headline *last = headlines + HEADLINES;

	return strcmp(one->host, other->host)
		       ?: COMPARE(one->subject_rank, other->subject_rank)
			  ?: strcmp(one->subject, other->subject)
			     ?: COMPARE(one->headline ?: last, other->headline ?: last)
				?: strcmp(one->name, other->name);
}

static int worst_first(const void *a, const void *b)
{
	const struct episode *one = a, *other = b;

	return by_value(other->peak, one->peak) ?: by_start(one->peak, other->peak);
}

static int earliest_first(const void *a, const void *b)
{
	const struct episode *one = a, *other = b;

	return COMPARE(one->start_ns, other->start_ns) ?: COMPARE(one->series, other->series);
}

static bool is_within(struct time_axis range, uint64_t wall_ns)
{
	return wall_ns >= range.start_ns && (!range.end_ns || wall_ns < range.end_ns);
}

static void finish_series(struct series *series, struct time_axis range)
{
	double unusual_from = series->headline ? series->headline->unusual_from : 0;
	size_t kept = 0;

	VEC_SORT(&series->readings, by_value);
	series->usual = series->headline
				? series->readings.items[(series->readings.count - 1) / 2].value
				: NAN;
	VEC_FOR_EACH(&series->readings, reading) {
		reading->is_unusual = unusual_from > 0 && reading->value >= unusual_from &&
				      reading->value >= UNUSUAL_FACTOR * series->usual;
		if (is_within(range, reading->start_ns))
			series->readings.items[kept++] = *reading;
	}
	series->readings.count = kept;
	VEC_SORT(&series->readings, by_start);
	VEC_FOR_EACH(&series->readings, reading)
		series->peak = reading__worse(series->peak, reading);
}

static int by_window(const void *a, const void *b)
{
	return COMPARE(((const struct time_axis *)a)->start_ns,
		       ((const struct time_axis *)b)->start_ns);
}

/* Whether a run lies wholly between the two times. `next` only moves on. */
static bool has_check_between(const struct checks *checks, size_t *next, uint64_t after_ns,
			      uint64_t before_ns)
{
	while (*next < checks->windows.count && checks->windows.items[*next].start_ns < after_ns)
		(*next)++;
	return *next < checks->windows.count && checks->windows.items[*next].end_ns <= before_ns;
}

static void find_episodes(struct history *history, const struct series *series, size_t max_episodes)
{
	const struct checks *checks = history__checks(history, series);
	OWNED_VEC VEC(struct episode) found = {};
	struct episode *open = NULL;
	size_t next_check = 0;

	VEC_FOR_EACH(&series->readings, reading) {
		if (!reading__stands_out(reading)) {
			open = NULL;
			continue;
		}
		if (!open || reading->start_ns > open->end_ns + MAX_EPISODE_GAP_NS ||
		    has_check_between(checks, &next_check, open->end_ns, reading->start_ns)) {
			VEC_PUSH(&found, (struct episode){ series, .start_ns = reading->start_ns });
			open = &found.items[found.count - 1];
		}
		open->end_ns = MAX(open->end_ns, reading->end_ns);
		open->peak = reading__worse(open->peak, reading);
		open->runs++;
	}
	VEC_SORT(&found, worst_first);
	for (size_t i = 0; i < found.count; i++) {
		if (max_episodes && i >= max_episodes)
			history->lesser_episodes++;
		else
			VEC_PUSH(&history->episodes, found.items[i]);
	}
}

static void finish_checks(struct checks *checks, struct time_axis range)
{
	size_t kept = 0;

	VEC_FOR_EACH(&checks->windows, window) {
		if (is_within(range, window->start_ns))
			checks->windows.items[kept++] = *window;
	}
	checks->windows.count = kept;
	VEC_SORT(&checks->windows, by_window);
}

void history__finish(struct history *history, struct time_axis range, size_t max_episodes)
{
	history->axis.start_ns = UINT64_MAX;
	TABLE_FOR_EACH(&history->windows, i) {
		const struct window_key *run = table__key(&history->windows, i);

		if (!is_within(range, run->window.start_ns))
			continue;
		history->runs++;
		history->axis.start_ns = MIN(history->axis.start_ns, run->window.start_ns);
		history->axis.end_ns = MAX(history->axis.end_ns, run->window.end_ns);
	}
	TABLE_FOR_EACH(&history->checks, i)
		finish_checks(table__value(&history->checks, i), range);
	table__sort(&history->series, by_place);
	TABLE_FOR_EACH(&history->series, i) {
		finish_series(table__value(&history->series, i), range);
		find_episodes(history, table__value(&history->series, i), max_episodes);
	}
	VEC_SORT(&history->episodes, earliest_first);
}
