/* Where each end of a plan is probed, and by which method. */
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/parse.h"
#include "libtrace/kern/features.h"
#include "libtrace/probe/kernel/uprobe_events.h"
#include "libtrace/probe/plan/plan.h"
#include "libtrace/probe/kernel/support.h"
#include "libtrace/probe/points/semaphores.h"

#define MAX_UNSHARED_EVENTS 4

static int find_points(const struct probe_plan *plan, struct probe_points *points,
		       const struct target_options *targets)
{
	uint64_t limit = plan->options->max_probes;
	int err = probe_points__find(points, targets);

	if (!limit && parse__u64(getenv("BCC_PROBE_LIMIT") ?: "", &limit))
		limit = DEFAULT_MAX_PROBES;
	if (!err && points->all.count > limit)
		return log_error(-E2BIG,
				 "'%s' matches %zu probes, more than %" PRIu64
				 "; narrow it with the help of --list, or raise --max-probes",
				 points->text, points->all.count, limit);
	if (!err && points->indirect_function)
		log_warn(
			"functions whose code may lie outside their file, such as %s, are left out",
			points->indirect_function);
	if (!err && points->unsafe_function)
		log_warn("functions that a probe would corrupt, such as %s, are left out",
			 points->unsafe_function);
	return err;
}

static int choose_kernel_method(const struct probe_plan *plan, struct probe_side *side)
{
	struct probe_points *points = side->points;
	bool has_kprobes = features__has_kprobes();
	/* A kprobe has the registers from which to find the caller. */
	bool prefers_kprobe =
		has_kprobes && (plan->options->avoids_fentry ||
				(plan->options->takes_stacks && !plan->config.pairing));
	int err = -E2BIG;

	if (points->all.count == 1 && !prefers_kprobe) {
		struct probe_arguments arguments;

		prototypes__describe(&points->prototypes, points->all.items[0].symbol, &arguments);
		err = probe_arguments__fit_trampoline(&arguments)
			      ? support__try_trampoline(points->all.items[0].symbol)
			      : -ENOTSUP;
	}
	if (err && !has_kprobes)
		return support__explain_no_kernel_probes(err);
	/* Kernels from before cookies stop such a walk at the probe's own trampoline. */
	if (plan->options->takes_stacks && !plan->options->omits_kernel_stacks &&
	    plan->config.pairing == PAIR_RETURN && !support__has_cookies())
		return log_error(-ENOTSUP, "this kernel cannot walk its stack from a return probe; "
					   "add -U for the user stack alone");
	side->method = err ? ATTACH_PERF : ATTACH_TRAMPOLINE;
	/* Pairing needs the stack pointer, which a multi-attached return may not have. */
	if (points->all.count > 1 && plan->config.pairing != PAIR_RETURN &&
	    support__has_multi_kprobes())
		side->method = ATTACH_KPROBES;
	return 0;
}

static int choose_method(const struct probe_plan *plan, struct probe_side *side)
{
	enum probe_kind kind = side->points->spec.kind;

	if (kind == PROBE_KERNEL)
		return choose_kernel_method(plan, side);
	side->method = kind == PROBE_TRACEPOINT	      ? ATTACH_TRACEPOINT
		       : support__has_multi_uprobes() ? ATTACH_UPROBES
						      : ATTACH_PERF;
	if (side->points->follows && uprobe_events__are_available())
		side->method = ATTACH_SHARED;
	return 0;
}

static bool are_in_go(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->all, point) {
		if (!(point->site_flags & SITE_IN_GO))
			return false;
	}
	return true;
}

/* A goroutine that parks resumes on any thread, and its own thread goes on to other work. */
static int follow_goroutines(struct probe_plan *plan)
{
	bool has_go = false;

	for (size_t i = 0; i < plan->side_count; i++) {
		VEC_FOR_EACH(plan->sides[i].places, point)
			has_go |= point->site_flags & SITE_IN_GO;
	}
	if (has_go && plan->options->on_cpu_only)
		return log_error(-ENOTSUP, "the kernel does not know a goroutine's time on a CPU; "
					   "leave out --oncpu, or use profile");
	if (!has_go || plan->config.pairing != PAIR_THREAD)
		return 0;
	if (!are_in_go(plan->points) || !are_in_go(plan->until_points))
		return log_error(-ENOTSUP, "a goroutine can change threads between the two probes; "
					   "name a Go function for both");
	plan->config.pairing = PAIR_GOROUTINE;
	return 0;
}

static bool has_lost_main_thread(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->binaries, binary) {
		if ((*binary)->mapping.tid != (*binary)->mapping.tgid)
			return true;
	}
	return false;
}

/*
 * The kernel removes perf events strictly one at a time, so many are better shared. And the other
 * methods know a process by its main thread.
 */
static void share_where_better(struct probe_plan *plan)
{
	size_t events = 0;
	bool is_better = false;

	FOR_EACH_SIDE(plan, side) {
		events += side->points->spec.binary && side->method == ATTACH_PERF
				  ? side->places->count
				  : 0;
		is_better |= has_lost_main_thread(side->points) || events > MAX_UNSHARED_EVENTS;
	}
	/* A return's registers do not say which function it is from. */
	FOR_EACH_SIDE(plan, side) {
		if (side->points->spec.kind == PROBE_KERNEL && side->method == ATTACH_PERF &&
		    !side->is_return && side->places->count > MAX_UNSHARED_EVENTS &&
		    side->places->items[0].address && uprobe_events__are_available())
			side->method = ATTACH_SHARED;
	}
	for (size_t i = 0; is_better && i < plan->side_count; i++) {
		if (plan->sides[i].points->spec.binary && uprobe_events__are_available())
			plan->sides[i].method = ATTACH_SHARED;
	}
}

/* Where the ends are in the starts' own functions. */
static int find_own_ends(struct probe_plan *plan)
{
	struct probe_points *points = plan->points;
	struct probe_side *end = &plan->sides[1];

	*end = plan->sides[0];
	end->is_return = plan->config.pairing;
	if (points->spec.kind != PROBE_USER)
		return 0;
	end->places = &points->exits;
	if (!plan->config.pairing) {
		probe_points__add_loops(points, 0);
		plan->config.skips_loops = points->exits.count;
		plan->side_count += plan->config.skips_loops;
		return 0;
	}
	probe_points__add_exits(points, 0);
	if (!points->exits.count)
		return log_error(-ENOENT,
				 "'%s' never returns, so it has no time or result; "
				 "count its calls with funccount",
				 points->text);
	return 0;
}

static int find_side(struct probe_plan *plan, size_t index, struct probe_points *points,
		     const struct target_options *targets)
{
	plan->sides[index] = (struct probe_side){ points, .places = &points->all };
	return find_points(plan, points, targets) ?: choose_method(plan, &plan->sides[index]);
}

bool probe_plan__has_shadows(const struct probe_plan *plan)
{
	return semaphores__have_shadows(plan->points) ||
	       (plan->until_points && semaphores__have_shadows(plan->until_points));
}

/* Such a probe cannot be inherited, nor go into a whole file. A process gets it when ready. */
static int mind_shadows(struct probe_plan *plan, const struct target_options *targets)
{
	int err = 0;

	for (size_t i = 0; !err && i < plan->side_count; i++) {
		struct probe_side *side = &plan->sides[i];

		if (!targets__are_named(targets))
			side->points->follows = side->points->spec.binary;
		if (!side->points->follows)
			err = semaphores__check(side->points);
		else if (side->method == ATTACH_SHARED)
			side->method = support__has_multi_uprobes() ? ATTACH_UPROBES : ATTACH_PERF;
	}
	return err;
}

int probe_plan__find_sides(struct probe_plan *plan, const struct target_options *targets)
{
	int err = find_side(plan, 0, plan->points, targets);

	plan->side_count = plan->config.pairing ? 2 : 1;
	if (!err)
		err = plan->until_points ? find_side(plan, 1, plan->until_points, targets)
					 : find_own_ends(plan);
	if (err)
		return err;
	share_where_better(plan);
	err = probe_plan__has_shadows(plan) ? mind_shadows(plan, targets) : 0;
	return err ?: follow_goroutines(plan);
}

bool probe_plan__pairs_user_calls(const struct probe_plan *plan)
{
	return plan->config.pairing == PAIR_FRAME || plan->config.pairing == PAIR_GOROUTINE;
}

bool probe_plan__follows(const struct probe_plan *plan)
{
	return plan->points->follows || (plan->until_points && plan->until_points->follows);
}

bool probe_plan__has_tickets(const struct probe_plan *plan)
{
	return plan->sides[!plan->points->follows].method == ATTACH_SHARED;
}
