#include "libtrace/target/named_cgroups.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"

/* A runtime takes longer than this from making the cgroup to running the container's program. */
#define IN_TIME_NS (10 * NSEC_PER_MSEC)
/* Longer than a restart takes. */
#define LONG_GONE_NS (60 * NSEC_PER_SEC)

static void admit(struct named_cgroups *named, struct known_cgroup *cgroup)
{
	cgroup->is_target = true;
	named->changes++;
	if (cgroup_watch__admit(named->services->watch, cgroup->key) || named->was_full)
		return;
	named->was_full = true;
	log_warn("%s has too many cgroups, and the newer ones are not traced; use --cgroup",
		 named->name.whole);
}

static void tell_of_restart(struct named_cgroups *named, const struct known_cgroup *cgroup)
{
	uint64_t now_ns = clock__monotonic_ns();

	/* It comes once in each hierarchy. */
	if (!named->has_started || now_ns < named->told_ns + NSEC_PER_SEC)
		return;
	if (cgroup->made_ns && now_ns - cgroup->made_ns < IN_TIME_NS)
		return;
	named->told_ns = now_ns;
	if (cgroup->made_ns)
		log_warn("%s started anew, and its first %" PRIu64 " ms were not traced",
			 named->name.whole, (uint64_t)((now_ns - cgroup->made_ns) / NSEC_PER_MSEC));
	else
		log_warn("%s started anew, and its first moments were not traced",
			 named->name.whole);
}

static void admit_with_descendants(struct named_cgroups *named, const struct known_cgroup *top)
{
	struct table *all = &named->services->cgroups;

	TABLE_FOR_EACH(all, i) {
		struct known_cgroup *cgroup = table__value(all, i);

		if (!cgroup->is_target && !cgroup->ended_ns && known_cgroup__is_within(cgroup, top))
			admit(named, cgroup);
	}
}

static void judge(void *context, struct known_cgroup *cgroup)
{
	struct named_cgroups *named = context;
	struct cgroup_watch *watch = named->services->watch;
	const struct known_cgroup *parent =
		table__find(&named->services->cgroups, &cgroup->parent_key);

	if (parent && parent->is_target) {
		if (!cgroup->is_target)
			admit(named, cgroup);
		return;
	}

	const struct known_cgroup *top = target_name__match(&named->name, named->services, cgroup);
	bool was_admitted = cgroup->is_target;

	if (top) {
		cgroup_watch__expect(watch, top->parent_key, basename(top->path), true);
		admit_with_descendants(named, top);
		if (!was_admitted)
			tell_of_restart(named, cgroup);
	} else if (was_admitted || (named->has_started && !cgroup->made_ns)) {
		/* It was renamed since its last start; or may have been, if its event was lost. */
		cgroup_watch__expect(watch, cgroup->parent_key, basename(cgroup->path), false);
		cgroup_watch__expel(watch, cgroup->key);
		cgroup->is_target = false;
		named->changes++;
	}
}

static void tell_if_gone(struct named_cgroups *named, uint64_t min_ns)
{
	struct table *all = &named->services->cgroups;

	TABLE_FOR_EACH(all, i) {
		const struct known_cgroup *cgroup = table__value(all, i);

		if (cgroup->is_target && !cgroup->ended_ns)
			return;
		if (cgroup->is_target)
			named->ended_ns = MAX(named->ended_ns, cgroup->ended_ns);
	}

	uint64_t gone_ns = clock__monotonic_ns() - named->ended_ns;

	if (named->ended_ns == named->told_ended_ns || gone_ns < min_ns)
		return;
	named->told_ended_ns = named->ended_ns;
	log_warn("nothing was traced in the last %.1f s: %s ended, and has not come back",
		 (double)gone_ns / NSEC_PER_SEC, named->name.whole);
}

/* Not at once: a task does its last work after it has left its cgroup's list. */
static int expel_ended(void *context)
{
	struct named_cgroups *named = context;
	struct table *all = &named->services->cgroups;
	uint64_t now_ns = clock__monotonic_ns();

	tell_if_gone(named, LONG_GONE_NS);
	TABLE_FOR_EACH(all, i) {
		struct known_cgroup *cgroup = table__value(all, i);

		if (!cgroup->is_target || !cgroup->ended_ns ||
		    now_ns < cgroup->ended_ns + NSEC_PER_SEC)
			continue;
		cgroup_watch__expel(named->services->watch, cgroup->key);
		cgroup->is_target = false;
		named->ended_ns = MAX(named->ended_ns, cgroup->ended_ns);
	}
	return 0;
}

int named_cgroups__start(struct named_cgroups *named, const struct target_options *options,
			 struct services *services, struct loop *loop)
{
	int err = target_name__resolve(&named->name, options, services);

	if (err)
		return err;
	named->services = services;
	TABLE_FOR_EACH(&services->cgroups, i)
		judge(named, table__value(&services->cgroups, i));
	services->on_news = judge;
	services->context = named;
	named->has_started = true;
	loop__every(loop, NSEC_PER_SEC, expel_ended, named);
	return 0;
}

void named_cgroups__tell_if_gone(struct named_cgroups *named)
{
	if (named->has_started)
		tell_if_gone(named, 0);
}

void named_cgroups__done(struct named_cgroups *named)
{
	target_name__done(&named->name);
}
