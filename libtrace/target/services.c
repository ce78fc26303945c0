#include "libtrace/target/services.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/timens.h"
#include "libtrace/target/cgroup_path.h"
#include "libtrace/target/containers.h"

#define RETRY_TICK_NS (100 * NSEC_PER_MSEC)
#define MAX_RETRY_GAP_NS (30 * NSEC_PER_SEC)
/* Of cgroups that have ended: so many are always kept, and no more even if no report has come. */
#define SPARE_ENDED 1024
#define MAX_ENDED 32768

struct scan {
	struct services *services;
	struct table seen;
	VEC(uint64_t) line; /* the keys from the root to the last one seen */
};

static void forget_labels(struct known_cgroup *cgroup)
{
	if (cgroup->labels)
		free((char *)cgroup->labels[0].value);
	free(TAKE_PTR(cgroup->labels));
}

static void known_cgroup__done(struct known_cgroup *cgroup)
{
	forget_labels(cgroup);
	free(cgroup->path);
	free(cgroup->container);
}

bool known_cgroup__is_within(const struct known_cgroup *cgroup, const struct known_cgroup *top)
{
	size_t length = top->path[1] ? strlen(top->path) : 0;

	return CGROUP_KEY_HIERARCHY(cgroup->key) == CGROUP_KEY_HIERARCHY(top->key) &&
	       strncmp(cgroup->path, top->path, length) == 0 &&
	       (!cgroup->path[length] || cgroup->path[length] == '/');
}

/* At once, for a runtime may remove its files as soon as the container ends. */
static void look_up_container(struct services *services, struct known_cgroup *cgroup,
			      const struct cgroup_path *parts)
{
	cgroup->container = containers__find_name(parts->container_id, parts->uid);
	cgroup->retry_gap_ns = 2 * cgroup->retry_gap_ns ?: RETRY_TICK_NS / 2;
	cgroup->retry_ns = cgroup->container || cgroup->retry_gap_ns > MAX_RETRY_GAP_NS
				   ? 0
				   : clock__monotonic_ns() + cgroup->retry_gap_ns;
	services->has_retries |= cgroup->retry_ns != 0;
}

static void add(struct services *services, struct known_cgroup new, const char *path)
{
	if (table__find(&services->cgroups, &new.key))
		return;

	const struct known_cgroup *parent = table__find(&services->cgroups, &new.parent_key);
	struct cgroup_path parts = cgroup_path__parse(path);

	new.path = mem__strdup(path);
	if (parts.ends_in_container)
		look_up_container(services, &new, &parts);
	else if (parent && parent->container)
		new.container = mem__strdup(parent->container);

	struct known_cgroup *cgroup = table__insert(&services->cgroups, &new.key, NULL);

	*cgroup = new;
	if (services->on_news)
		services->on_news(services->context, cgroup);
}

static void end(struct services *services, struct known_cgroup *cgroup)
{
	if (!cgroup || cgroup->ended_ns)
		return;
	cgroup->ended_ns = clock__monotonic_ns();
	cgroup->last_report = services->reports;
}

static void on_event(void *context, const struct cgroup_event *event)
{
	struct services *services = context;
	const struct known_cgroup *parent =
		table__find(&services->cgroups, &event->place.parent_key);

	if (event->is_removed) {
		end(services, table__find(&services->cgroups, &event->key));
		return;
	}
	if (!parent) /* no mount shows it, or the next scan will */
		return;

	OWNED_MEM char *path =
		mem__printf("%s/%s", parent->path[1] ? parent->path : "", event->place.name);
	uint64_t age_ns = timens__kernel_now_ns() - event->time_ns;

	add(services,
	    (struct known_cgroup){ event->key, event->place.parent_key,
				   .made_ns = clock__monotonic_ns() - age_ns,
				   .is_target = event->was_admitted },
	    path);
}

static void on_found(void *context, uint64_t key, const char *path)
{
	struct scan *scan = context;
	size_t depth = 0;

	for (const char *at = path; path[1] && *at; at++)
		depth += *at == '/';
	scan->line.count = MIN(scan->line.count, depth);

	uint64_t parent_key = scan->line.count ? scan->line.items[scan->line.count - 1] : 0;

	add(scan->services, (struct known_cgroup){ .key = key, .parent_key = parent_key }, path);
	VEC_PUSH(&scan->line, key);
	table__insert(&scan->seen, &key, NULL);
}

void services__scan(struct services *services)
{
	struct scan scan = { services, .seen = TABLE_OF(uint64_t, bool) };

	if (!services->cgroups.key_size)
		services->cgroups = TABLE_OF(uint64_t, struct known_cgroup);
	/* Tasks have it even if v2 is not mounted. */
	on_found(&scan, CGROUP_ROOT_ID, "/");
	cgroup__walk(cgroup__service_tree(), "/", on_found, &scan);
	cgroup__walk(cgroup__tree(""), "/", on_found, &scan);
	cgroup__walk(cgroup__tree("blkio"), "/", on_found, &scan);
	TABLE_FOR_EACH(&services->cgroups, i) {
		if (!table__find(&scan.seen, table__key(&services->cgroups, i)))
			end(services, table__value(&services->cgroups, i));
	}
	table__done(&scan.seen);
	VEC_DONE(&scan.line);
}

static int catch_up(void *context)
{
	struct services *services = context;

	if (cgroup_watch__drain(services->watch))
		services__scan(services);
	return 0;
}

static void hand_name_down(struct services *services, const struct known_cgroup *top)
{
	TABLE_FOR_EACH(&services->cgroups, i) {
		struct known_cgroup *cgroup = table__value(&services->cgroups, i);

		if (!known_cgroup__is_within(cgroup, top) ||
		    strcmp(cgroup_path__parse(cgroup->path).container_id,
			   cgroup_path__parse(top->path).container_id) != 0)
			continue;
		cgroup->container = cgroup->container ?: mem__strdup(top->container);
		forget_labels(cgroup);
	}
}

static int retry_names(void *context)
{
	struct services *services = context;
	uint64_t now_ns = clock__monotonic_ns();

	if (!services->has_retries)
		return 0;
	services->has_retries = false;
	TABLE_FOR_EACH(&services->cgroups, i) {
		struct known_cgroup *cgroup = table__value(&services->cgroups, i);

		services->has_retries |= cgroup->retry_ns != 0;
		/* Those that would hold the loop up wait for the next tick. */
		if (!cgroup->retry_ns || cgroup->retry_ns > now_ns ||
		    clock__monotonic_ns() > now_ns + RETRY_TICK_NS / 10)
			continue;

		struct cgroup_path parts = cgroup_path__parse(cgroup->path);

		look_up_container(services, cgroup, &parts);
		if (cgroup->ended_ns)
			cgroup->retry_ns = 0;
		if (cgroup->container)
			hand_name_down(services, cgroup);
		if (cgroup->container && services->on_news)
			services->on_news(services->context, cgroup);
	}
	return 0;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

static int forget_ended(void *context)
{
	struct services *services = context;
	OWNED_VEC VEC(uint64_t) ends = {}; /* newest first */

	TABLE_FOR_EACH(&services->cgroups, i) {
		const struct known_cgroup *cgroup = table__value(&services->cgroups, i);

		if (cgroup->ended_ns)
			VEC_PUSH(&ends, cgroup->ended_ns);
	}
	if (ends.count <= SPARE_ENDED)
		return 0;
	VEC_SORT(&ends, compare_times);
	for (size_t i = services->cgroups.count; i--;) {
		struct known_cgroup *cgroup = table__value(&services->cgroups, i);
		size_t kept = cgroup->last_report + 2 < services->reports ? SPARE_ENDED : MAX_ENDED;
		uint64_t key = cgroup->key;

		if (!cgroup->ended_ns || cgroup->is_target || kept >= ends.count ||
		    cgroup->ended_ns > ends.items[kept])
			continue;
		known_cgroup__done(cgroup);
		table__remove(&services->cgroups, &key);
	}
	return 0;
}

int services__watch(struct services *services, struct loop *loop, bool has_target)
{
	const struct cgroup_tree *named = cgroup__service_tree(), *io = cgroup__tree("blkio");
	struct cgroup_watch_plan plan = {
		{ named ? named->hierarchy.id : 0, io ? io->hierarchy.id : 0 },
		has_target,
		on_event,
		services,
	};
	int err = cgroup_watch__new(&plan, &services->watch);

	if (err)
		return err;
	services__scan(services);
	loop__watch(loop, cgroup_watch__fd(services->watch), POLLIN, catch_up, services);
	loop__every(loop, RETRY_TICK_NS, retry_names, services);
	loop__every(loop, NSEC_PER_SEC, forget_ended, services);
	return 0;
}

void services__done(struct services *services)
{
	cgroup_watch__free(TAKE_PTR(services->watch));
	TABLE_FOR_EACH(&services->cgroups, i)
		known_cgroup__done(table__value(&services->cgroups, i));
	table__done(&services->cgroups);
	forget_labels(&services->unknown);
}

static char *name_of(const struct known_cgroup *cgroup)
{
	if (cgroup->container)
		return mem__strdup(cgroup->container);
	return cgroup->path ? cgroup_path__name(cgroup->path) : mem__strdup("[unknown]");
}

struct labels services__labels(struct services *services, uint64_t key)
{
	size_t count = 1 + services->fixed->count;

	if (!table__find(&services->cgroups, &key))
		catch_up(services);

	struct known_cgroup *cgroup = table__find(&services->cgroups, &key) ?: &services->unknown;

	cgroup->last_report = services->reports;
	if (!cgroup->labels) {
		cgroup->labels = mem__alloc(count, sizeof(*cgroup->labels));
		cgroup->labels[0] = (struct label){ .name = "service", .value = name_of(cgroup) };
		for (size_t i = 1; i < count; i++)
			cgroup->labels[i] = services->fixed->items[i - 1];
	}
	return (struct labels){ cgroup->labels, count };
}
