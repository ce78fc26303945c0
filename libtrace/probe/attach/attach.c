#include "libtrace/probe/attach/attach.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/probe/kernel/uprobe_events.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/attach/attach_methods.h"
#include "libtrace/probe/code/uprobe_limits.h"
#include "libtrace/probe/kernel/support.h"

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
	return !signals__received() && !job->attacher->links.is_detached;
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
		if (job->side->method != ATTACH_KPROBES)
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
	probe_links__release(&job->attacher->links, TRIAL_OWNER);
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
	enum attach_method method = job->side->method;

	if (method == ATTACH_KPROBES) {
		attach_kprobes(job, run, count);
		return count;
	}
	if (method == ATTACH_SHARED && !run->point->binary) {
		count = gather_distinct(run, count);
		attaching__share_kprobes(job, run, count);
		retry_alone(job, run, count);
		return count;
	}
	if (method == ATTACH_SHARED || method == ATTACH_UPROBES) {
		count = method == ATTACH_SHARED ? gather_distinct(run, count) : count;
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
		if (point->binary && uprobe_limits__is_refused(point->binary->elf, point->offset))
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

int attacher__add_file(struct attacher *attacher, const struct attach_request *request)
{
	/*
	 * Ends first, so that no start lacks its end. Where an entry is also an exit, the kernel
	 * runs the later probe first.
	 */
	for (size_t i = attacher->plan->side_count; i--;) {
		struct attaching job = { attacher, &attacher->plan->sides[i], .request = *request };
		int err = attach_side(&job);

		if (err)
			return err;
		if (i == 0 && !attacher->attached)
			attacher->attached = job.total - job.failures;
	}
	return 0;
}

/* Removing any link makes the kernel take its breakpoints out of whoever has no other. */
void attacher__sweep(struct attacher *attacher)
{
	OWNED_FD int program = uprobe_set__load_idle_program();

	FOR_EACH_SIDE(attacher->plan, side) {
		if (program > 0 && side->method == ATTACH_UPROBES)
			attach_side(&(struct attaching){ attacher, side,
							 .request.owner = TRIAL_OWNER,
							 .idle_program_fd = program });
	}
	probe_links__release(&attacher->links, TRIAL_OWNER);
}

int attacher__add_return(struct attacher *attacher, struct probe_point point, uint32_t site)
{
	struct attaching job = { attacher, &attacher->plan->sides[1], .request.owner = point.tgid };
	struct placement placement = { &point, site, false };

	return job.side->method == ATTACH_UPROBES ? attaching__together(&job, &placement, 1)
						  : attaching__alone(&job, &placement);
}

int attacher__store_sites(const struct attacher *attacher, size_t first)
{
	for (uint32_t i = first; i < attacher->plan->sites.count; i++) {
		if (bpf_map_update_elem(bpf_map__fd(attacher->bpf.sites), &i,
					&attacher->plan->sites.items[i], BPF_ANY))
			return log_errno(-errno, "cannot store the probes");
	}
	return 0;
}

static int choose_programs(const struct attacher *attacher)
{
	const struct attach_bpf *bpf = &attacher->bpf;

	for (size_t method = 0; method < ATTACH_METHODS; method++) {
		for (size_t i = 0; i < ARRAY_SIZE(*bpf->programs) && bpf->programs[method][i];
		     i++) {
			bpf_program__set_autoload(bpf->programs[method][i], false);
			bpf_program__set_autoattach(bpf->programs[method][i], false);
		}
	}
	bpf_program__set_expected_attach_type(bpf->programs[ATTACH_UPROBES][0],
					      (enum bpf_attach_type)ATTACH_TYPE_UPROBES);
	FOR_EACH_SIDE(attacher->plan, side) {
		struct bpf_program *program = attacher__program(attacher, side, side->method);

		bpf_program__set_autoload(program, true);
		if (side->method == ATTACH_KPROBES)
			bpf_program__set_autoload(bpf->programs[ATTACH_PERF][0], true);
		if (side->method == ATTACH_TRAMPOLINE &&
		    bpf_program__set_attach_target(program, 0, side->places->items[0].symbol))
			return log_errno(-errno, "cannot find %s in the kernel's BTF",
					 side->places->items[0].symbol);
	}
	return 0;
}

static int on_attached(void *attacher)
{
	return attacher__store_sites(attacher, 0)
		       ?: attacher__add_file(attacher, &(struct attach_request){});
}

void attacher__give_up(struct attacher *attacher)
{
	attacher->has_given_up = true;
	probe_links__detach(&attacher->links);
}

static void on_detach(void *attacher)
{
	probe_links__detach(&((struct attacher *)attacher)->links);
}

static void on_free(void *self)
{
	struct attacher *attacher = self;

	probe_links__done(&attacher->links);
	for (size_t i = 0; i < ARRAY_SIZE(attacher->stub_target_fds); i++) {
		if (attacher->stub_target_fds[i] > 0)
			close(attacher->stub_target_fds[i]);
	}
	uprobe_events__free(attacher->events);
	free(attacher);
}

struct attacher *attacher__new(struct session *session, struct attach_bpf bpf,
			       struct probe_plan *plan)
{
	static const struct part part = { .attached = on_attached,
					  .detach = on_detach,
					  .free = on_free };
	struct attacher *attacher = MEM_NEW(struct attacher);

	*attacher = (struct attacher){ session, plan, .bpf = bpf };
	session__own(session, &part, attacher);
	*bpf.config = plan->config;
	bpf_map__set_max_entries(bpf.sites, plan->site_room);
	if (plan->config.shares_events)
		bpf_map__set_max_entries(bpf.places, 2 * plan->site_room);
	errno = -choose_programs(attacher);
	return errno ? NULL : attacher;
}
