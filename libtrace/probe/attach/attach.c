#include "libtrace/probe/attach/attach.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/attach/attach_methods.h"
#include "libtrace/probe/code/refused_code.h"
#include "libtrace/probe/plan/support.h"

/* The kernel's own "not supported", which has no name outside it. */
#define ENOTSUPP 524
#define PROGRESS_PERIOD_NS (500 * NSEC_PER_MSEC)
/* Of links that are closed again at once. */
#define TRIAL_OWNER UINT64_MAX

/* Counts points as done, and returns whether to go on. */
static bool advance(struct attaching *job, size_t count)
{
	uint64_t now_ns = clock__monotonic_ns();

	job->settled += count;
	if (now_ns >= job->progress_due_ns) {
		log_progress("attaching probes: %zu of %zu", job->settled, job->total);
		job->progress_due_ns = now_ns + PROGRESS_PERIOD_NS;
	}
	return !signals__received() && !job->links->is_detached;
}

static const char *reason_of(int err)
{
	return err == -ENOTSUPP || err == -EINVAL ? "the kernel does not allow a probe there"
						  : strerror(-err);
}

static void note_failure(struct attaching *job, const struct placement *placement, int err)
{
	log_debug("cannot probe %s: %s", placement->point->name, reason_of(err));
	if (!job->failures++) {
		job->first_err = err;
		job->first_failed = placement->point->name;
	}
}

static bool may_be_one_points_fault(int err)
{
	return err != -EPERM && err != -EACCES && err != -ESRCH && err != -EMFILE &&
	       err != -ECANCELED;
}

/* One point that the kernel refuses spoils a whole link, so a run that fails is halved. */
static void bisect(struct attaching *job, struct placement *run, size_t count, int err)
{
	if (err && count > 1 && may_be_one_points_fault(err)) {
		size_t half = count / 2;

		if (advance(job, 0))
			bisect(job, run, half, attaching__together(job, run, half));
		if (advance(job, 0))
			bisect(job, run + half, count - half,
			       attaching__together(job, run + half, count - half));
		return;
	}
	for (size_t i = 0; err && i < count; i++) {
		run[i].is_refused = true;
		if (job->method != ATTACH_KPROBES)
			note_failure(job, &run[i], err);
	}
	advance(job, count);
}

/* A kprobe of its own can go where the others cannot. */
static void retry_alone(struct attaching *job, const struct placement *run, size_t count)
{
	for (size_t i = 0; i < count && advance(job, 1); i++) {
		int err = run[i].is_refused ? attaching__alone(job, &run[i]) : 0;

		if (err)
			note_failure(job, &run[i], err);
	}
}

/* ftrace removes its links one at a time, so what it accepts is put back into a single one. */
static void attach_kprobes(struct attaching *job, struct placement *run, size_t count)
{
	int err = attaching__together(job, run, count);

	if (!err)
		return;
	job->request.owner = TRIAL_OWNER;
	bisect(job, run, count, err);
	job->request.owner = 0;
	probe_links__release(job->links, TRIAL_OWNER);
	err = advance(job, 0) ? attaching__together(job, run, count) : 0;
	for (size_t i = 0; err && i < count; i++)
		run[i].is_refused = true;
	job->settled = 0;
	retry_alone(job, run, count);
}

/* Moves to the front as many as can share an event, and returns their number. */
static size_t gather_distinct(struct placement *run, size_t count)
{
	bool is_taken[1 << PROBE_PAGE_BITS] = {};
	size_t gathered = 0;

	for (size_t i = 0; i < count; i++) {
		struct placement placement = run[i];
		const struct probe_point *point = placement.point;
		uint64_t place = point->binary ? point->offset : point->address;
		bool *slot = &is_taken[place % ARRAY_SIZE(is_taken)];
		bool *second =
			point->binary
				? slot
				: &is_taken[(place + LANDING_PAD_BYTES) % ARRAY_SIZE(is_taken)];

		if (*slot || *second)
			continue;
		*slot = *second = true;
		run[i] = run[gathered];
		run[gathered++] = placement;
	}
	return gathered;
}

/* Takes the next of a run of points in one file, or in the kernel. Returns how many it took. */
static size_t attach_some(struct attaching *job, struct placement *run, size_t count)
{
	if (job->method == ATTACH_KPROBES) {
		attach_kprobes(job, run, count);
		return count;
	}
	if (job->method == ATTACH_SHARED && !run->point->binary) {
		count = gather_distinct(run, count);
		attaching__share_kprobes(job, run, count);
		retry_alone(job, run, count);
		return count;
	}
	if (job->method == ATTACH_SHARED || job->method == ATTACH_UPROBES) {
		count = job->method == ATTACH_SHARED ? gather_distinct(run, count) : count;
		bisect(job, run, count, attaching__together(job, run, count));
		return count;
	}

	int err = attaching__alone(job, run);

	if (err)
		note_failure(job, run, err);
	advance(job, 1);
	return 1;
}

static int report_failures(const struct attaching *job)
{
	size_t count = job->total;
	int err = job->first_err;
	bool is_user_probe = job->side->places->items[0].binary;
	const char *reason = reason_of(err);

	if (err == -ESRCH && job->request.tgid)
		return err;
	if (job->failures < count) {
		if (job->request.is_repeated)
			return 0;
		log_warn("%zu of %zu probes are left out, such as %s: %s; -v lists them",
			 job->failures, count, job->first_failed, reason);
		return 0;
	}
	if ((err == -EACCES || err == -EPERM) && !privileges__have(CAP_SYS_ADMIN) &&
	    (is_user_probe || !privileges__perf_is_closed()))
		return log_error(err, "cannot probe %s without CAP_SYS_ADMIN; run as root",
				 job->first_failed);
	if (privileges__explain_perf(err, "attach the probes"))
		return err;
	return log_error(-EIO, "cannot probe %s: %s; try another, from --list", job->first_failed,
			 reason);
}

static bool has_place(const struct probe_point *point)
{
	return !point->is_exit || point->offset;
}

static int attach_side(struct attaching *job)
{
	const struct probe_side *side = job->side;
	OWNED_MEM struct placement *all = mem__alloc(side->places->count, sizeof(*all));
	size_t count = 0;

	for (size_t i = 0; i < side->sites.count; i++) {
		const struct probe_point *point = &side->places->items[i];
		struct placement placement = { point, side->sites.items[i], false };

		if (!has_place(point) || (job->request.binary ? point->binary != job->request.binary
							      : side->points->follows))
			continue;
		job->total++;
		if (point->binary && refused_code__is_at(point->binary->elf, point->offset))
			note_failure(job, &placement, -ENOTSUPP);
		else
			all[count++] = placement;
	}
	job->settled = job->failures;
	job->progress_due_ns = clock__monotonic_ns() + PROGRESS_PERIOD_NS;
	for (size_t first = 0, end = 0; first < count && advance(job, 0);) {
		while (end < count && all[end].point->binary == all[first].point->binary)
			end++;
		first += attach_some(job, all + first, end - first);
	}
	log_progress_clear();
	/* The session finds for itself that the run is over. */
	return job->failures && !job->idle_program_fd && advance(job, 0) ? report_failures(job) : 0;
}

int probe_links__attach_file(struct probe_links *links, const struct probe_plan *plan,
			     const struct bpf_object *object, const struct attach_request *request)
{
	/*
	 * Ends first, so that no start lacks its end. Where an entry is also an exit, the kernel
	 * runs the later probe first.
	 */
	for (size_t i = plan->side_count; i--;) {
		const struct probe_side *side = &plan->sides[i];
		struct attaching job = {
			links, plan, side, object, *request, .method = side->method
		};
		int err = attach_side(&job);

		if (err)
			return err;
		if (i == 0 && !links->attached)
			links->attached = job.total - job.failures;
	}
	return 0;
}

int probe_links__attach(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object)
{
	return probe_links__attach_file(links, plan, object, &(struct attach_request){});
}

/* Removing any link makes the kernel take its breakpoints out of whoever has no other. */
void probe_links__sweep(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object)
{
	OWNED_FD int program = uprobe_set__load_idle_program();

	for (size_t i = 0; program > 0 && i < plan->side_count; i++) {
		if (plan->sides[i].method == ATTACH_UPROBES)
			attach_side(&(struct attaching){
				links, plan, &plan->sides[i], object, .request.owner = TRIAL_OWNER,
				.method = ATTACH_UPROBES, .idle_program_fd = program });
	}
	probe_links__release(links, TRIAL_OWNER);
}

int probe_links__attach_return(struct probe_links *links, const struct probe_plan *plan,
			       const struct bpf_object *object, struct probe_point point,
			       uint32_t site)
{
	const struct probe_side *side = &plan->sides[1];
	struct attaching job = {
		links, plan, side, object, .request.owner = point.tgid, .method = side->method
	};
	struct placement placement = { &point, site, false };

	return job.method == ATTACH_UPROBES ? attaching__together(&job, &placement, 1)
					    : attaching__alone(&job, &placement);
}
